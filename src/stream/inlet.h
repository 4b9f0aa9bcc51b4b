/* The receiving end of a pipe. It delivers into a stream, in turn with the stream's other inlets,
 * or into the buffer of a plain receive. */
#pragma once

#include "p2p/receive.h"
#include "stream/pipe.h"
#include "stream/stream.h"

struct inlet {
    struct writer writer;
    struct streams *streams;
    struct peer *peer; /* NULL for this rank itself */
    int source;
    uint64_t handle;

    /* Set by the owner, before inlet_attach(). */
    sinew_stream *stream;    /* one of */
    struct receive *receive; /* these two */
    uint32_t comm;           /* its id, with a stream */
    bool is_single;          /* the pipe ends with its first message */
    bool is_sole;            /* it is its stream's only writer, and ends it */
    void (*finished)(struct inlet *inlet, int result); /* may be NULL; the inlet is then freed */
    void *user;

    bool is_connected;
    uint64_t outlet;
    struct list records; /* what has come, and has no room yet */
    bool is_inside_message;
    bool is_doomed;    /* its last record is a failure */
    uint64_t received; /* these two are costs */
    uint64_t cleared;
    struct grant grant;
    uint64_t taken;
};

int inlet_create(struct streams *streams, struct peer *peer, int source, struct inlet **created);

/* From now on it frees itself, when the pipe has ended. A single message has its turn already. */
void inlet_attach(struct inlet *inlet);

/* Answers an outlet, or fails if the outlet's `type` does not suit the stream. */
void inlet_accept(struct inlet *inlet, uint64_t outlet, sinew_type type);

/* Asks for a plain send to be turned into an outlet. */
void inlet_adopt(struct inlet *inlet, uint64_t send);

/* For a message that came without a pipe. */
void inlet_take_whole(struct inlet *inlet, uint64_t tag, const void *data, size_t bytes);

pipe_handler inlet_on_adopted;
pipe_handler inlet_on_piece;
pipe_handler inlet_on_loan;
pipe_handler inlet_on_end;

void inlets_review_peer(struct streams *streams, const struct peer *peer);

/* Those that wait for room would never hear of it from their outlets. */
void inlets_review_abort(struct streams *streams, const sinew_comm *comm);

/* Fails the plain receives, once the transports have closed. */
void inlets_close(struct streams *streams);
