/* The sending end of a pipe. What it sends comes from its kind, which embeds it. */
#pragma once

#include "stream/pipe.h"

struct outlet;

struct piece {
    const char *data;
    size_t bytes;
    uint64_t tag;
    bool is_last; /* of its message */
};

enum { SUPPLY_END = SINEW_OK, SUPPLY_PIECE, SUPPLY_LATER };

struct outlet_kind {
    /* Describes what follows the bytes sent so far, or why nothing will. Changes nothing. */
    int (*supply)(struct outlet *outlet, struct piece *piece);
    /* Catches up with the outlet's counts. `ends` after a message's last piece, or the end. */
    void (*advance)(struct outlet *outlet, bool ends);
    /* Nothing touches the data any more. Frees the outlet. */
    void (*finish)(struct outlet *outlet, int result);
    bool is_single; /* the pipe ends with its first message */
    bool is_polled; /* the supply changes without a call of outlet_wake() */
};

struct outlet {
    struct task task;
    struct outgoing outgoing;
    const struct outlet_kind *kind;
    struct streams *streams;
    struct peer *peer; /* NULL for this rank itself */
    sinew_comm *comm;  /* NULL once it has been freed */
    int rank;
    uint64_t handle;
    uint64_t inlet;

    struct grant grant;
    uint64_t spent;
    uint64_t sent;
    uint64_t lent_from; /* the loans that are not known to be taken lie between these two */
    uint64_t lent_until;

    bool is_accepted;
    bool is_queued;
    bool has_moved;
    bool has_ended;
    bool is_over; /* the inlet has gone, for the reason in `fault` if any */
    struct fault fault;
};

int outlet_init(struct outlet *outlet, const struct outlet_kind *kind, struct streams *streams,
                struct peer *peer, int rank);

/* The same for a rank of `comm`. */
int outlet_init_to(struct outlet *outlet, const struct outlet_kind *kind, sinew_comm *comm, int to);

/* Asks the other rank for the inlet of a listener. */
void outlet_open(struct outlet *outlet, enum address_space space, uint64_t tag, sinew_type type);

/* Sends what it can at once, and leaves the rest to progress. */
void outlet_push(struct outlet *outlet);

static inline void outlet_wake(struct outlet *outlet)
{
    task_wake(outlet->streams->context, &outlet->task);
}

/* For one whose inlet has gone or will never be. It finishes from progress. */
void outlet_close(struct outlet *outlet, int result);

/* How many of the bytes sent are free again. */
static inline uint64_t outlet_freed(const struct outlet *outlet)
{
    uint64_t taken = outlet->grant.taken;
    return taken >= outlet->lent_until ? outlet->sent : max_size(taken, outlet->lent_from);
}

/* Says what `operation`, such as "a put", waits for at this outlet. */
COLD void outlet_explain(struct outlet *outlet, const char *operation);

pipe_handler outlet_on_grant;
pipe_handler outlet_on_verdict;

void outlets_review_peer(struct streams *streams, const struct peer *peer);
void outlets_forget(struct streams *streams, const sinew_comm *comm);
void outlets_review_abort(struct streams *streams, const sinew_comm *comm);
bool outlets_have_delivered(const struct streams *streams);
