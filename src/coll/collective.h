/* How a collective runs.
 *
 * An algorithm is a step function over a state struct that begins with `struct collective`. A
 * blocking call keeps the state on its stack, a non-blocking one on the heap. A communicator runs
 * one collective at a time, in the order posted. An algorithm runs to its end even after a failure,
 * so that no other rank is left waiting and the communicator stays usable. */
#pragma once

#include "coll/placement.h"
#include "core/request.h"

enum collective_kind {
    COLLECTIVE_ALLTOALLV = 1,
    COLLECTIVE_BARRIER,
    COLLECTIVE_BCAST,
    COLLECTIVE_ALLGATHER,
    COLLECTIVE_ALLREDUCE,
};

struct collective {
    sinew_comm *comm;
    bool (*step)(struct collective *collective); /* true when it has finished */
    /* What all ranks must agree on: the kind in the low byte, and its arguments in the next six. */
    uint64_t signature;
    /* Whether what this rank sends derives from what it received, so a failure must travel on. */
    bool relays;

    bool moved; /* this step got somewhere */
    uint64_t sequence;
    unsigned sends; /* in flight */
    unsigned receives;
    int failed_rank; /* where a failure began */
    sinew_request *request;
    struct list link;
};

/* A communicator's collectives. */
struct collectives {
    struct list queue; /* the first is running */
    uint64_t sequence;
    struct placement placement;
    struct task task;
    struct board *board;
    size_t *offsets; /* room for the running one to work out two per rank */
};

int collectives_create(sinew_comm *comm);
void collectives_destroy(sinew_comm *comm);

static inline bool collectives_are_idle(const sinew_comm *comm)
{
    return list_empty(&comm->collectives->queue);
}

/* Queues a blocking collective that could not finish at once, and waits for it. */
void collective_await(struct collective *collective);

/* Takes over `collective`, which is from malloc(). */
int collective_start(struct collective *collective, sinew_request **request);

static inline void collective_enlist(struct collective *collective, sinew_request *request)
{
    collective->request = request;
    collective->sequence = collective->comm->collectives->sequence++;
    collective->sends = collective->receives = 0;
}

static ALWAYS_INLINE int collective_run(struct collective *collective)
{
    struct context *context = collective->comm->context;
    sinew_request request;
    request_init(&request, context, NULL);
    context_enter(context);
    collective_enlist(collective, &request);
    if (!collectives_are_idle(collective->comm) || !collective->step(collective))
        collective_await(collective);
    int result = request_reap(&request);
    context_leave(context);
    return result;
}

/* Runs the state of `bytes` on the caller's stack, or starts a copy if there is a `request`. The
 * state must not point into itself before its first step. */
int collective_post(struct collective *collective, size_t bytes, sinew_request **request);

/* Keeps the first failure, as described in sinew_last_error(). */
COLD void collective_fail(struct collective *collective, int result);

/* These record that `source` sent something else than this rank expected. */
COLD void collective_fail_size(struct collective *collective, int source, size_t sent,
                               size_t expected);
COLD void collective_fail_signature(struct collective *collective, int source, uint64_t signature);

static inline bool collective_has_failed(const struct collective *collective)
{
    return collective->request->result != SINEW_OK;
}
