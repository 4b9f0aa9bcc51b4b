/* Where a pipe that needs no receive finds its stream. */
#pragma once

#include "stream/pipe.h"
#include "stream/stream.h"

enum listener_role {
    LISTEN_FOR_PUTS,
    LISTEN_FOR_PACKETS,
    LISTEN_FOR_CIRCUIT, /* one message, from the stream's only writer */
};

/* With a wildcard it accepts pipes until the stream is ended, and otherwise one. `origin` is the
 * source that readers are told of, if not the rank that opens the pipe. */
int listener_create(sinew_comm *comm, enum listener_role role, int from, uint64_t tag, int origin,
                    sinew_stream *stream);

/* Fails the listeners, and their streams, for one tag or for SINEW_ANY_TAG. */
void listeners_fail(sinew_comm *comm, enum address_space space, uint64_t tag, int result);

pipe_handler listener_on_open;

void listeners_review_peer(sinew_comm *comm, const struct peer *peer);
