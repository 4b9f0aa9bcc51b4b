/* How a collective runs.
 *
 * An algorithm is a step function over a state struct that begins with `struct collective`. A
 * blocking call keeps the state on its stack, a non-blocking one on the heap. A communicator runs
 * one collective at a time, in the order posted. So that a failure leaves no other rank waiting
 * and the communicator usable, an all-to-all runs on to its end, and any other is called off. */
#pragma once

#include "coll/dispute.h"
#include "coll/model.h"
#include "coll/placement.h"
#include "coll/signature.h"
#include "coll/stock.h"
#include "core/request.h"

/* In place of the rank where a failure began: it is a breach, of which every member will hear. */
enum { FAILED_BY_BREACH = INT32_MAX };

struct collective {
    sinew_comm *comm;
    bool (*step)(struct collective *collective); /* true when it has finished */
    uint64_t signature;

    bool moved;        /* this step got somewhere */
    bool awaits_cause; /* it has finished, but for the news of the breach that failed it */
    uint64_t sequence;
    int failed_rank; /* where a failure began */
    sinew_request *request;
    struct list link;
};

/* Some of a collective's messages, which it waits for together. */
struct flight {
    struct collective *collective;
    /* Whether what it sends derives from what it received, so that a failure must travel on. */
    bool relays;
    bool has_failed;
    unsigned sends; /* unfinished */
    unsigned receives;
};

static inline struct collective collective_of(sinew_comm *comm, bool (*step)(struct collective *),
                                              uint64_t signature)
{
    return (struct collective){.comm = comm, .step = step, .signature = signature};
}

/* The first of the tags that a collective's messages have. */
static inline uint64_t collective_tag(uint64_t sequence)
{
    return sequence << 20;
}

/* A communicator's collectives. */
struct collectives {
    struct list queue; /* the first is running */
    struct list held;  /* a hold, and what was posted after it: see hold.h */
    uint64_t sequence;
    struct placement placement;
    struct task task;
    struct board *board;
    struct bulletin *bulletin;
    struct workspace *alltoall;
    struct list plans;
    struct stock stock;
    struct model model;
    struct disputes disputes;
    struct multicast {
        double time_forgone;           /* by broadcasts that did without it */
        struct membership *membership; /* NULL unless this rank has joined */
    } multicast;
};

int collectives_create(sinew_comm *comm);
void collectives_destroy(sinew_comm *comm);

static inline bool collectives_are_idle(const sinew_comm *comm)
{
    return list_empty(&comm->collectives->queue) && list_empty(&comm->collectives->held);
}

/* Whether this thread is posting for a hold, and so has the lock already. */
static inline bool collectives_are_nested(const struct context *context)
{
    return atomic_load_explicit(&context->holding_thread, memory_order_relaxed) ==
           __builtin_thread_pointer();
}

/* Bracket the calls that a hold's owner may make. */
static inline void collectives_enter(struct context *context)
{
    if (likely(!collectives_are_nested(context))) context_enter(context);
}

static inline void collectives_leave(struct context *context)
{
    if (likely(!collectives_are_nested(context))) context_leave(context);
}

/* Runs the state of `bytes` on the caller's stack, or starts a copy if there is a `request`. The
 * state must not point into itself before its first step. Takes the lock, unlike all that follows.
 */
int collective_post(struct collective *collective, size_t bytes, sinew_request **request);

/* Queues a collective from malloc(), and takes it over. NULL when memory is out. */
sinew_request *collective_queue(struct collective *collective);

/* Then gives the queue a turn, and ends the call as request_hand_over() does. */
int collective_hand_over(const sinew_comm *comm, sinew_request *queued, sinew_request **request);

/* Queues a blocking collective that could not finish at once, and waits for it. */
void collective_await(struct collective *collective);

/* The same for one that has not been enlisted, because others are ahead of it. */
void collective_await_turn(struct collective *collective, sinew_request *request);

/* Enlists and queues it, whatever holds there are. */
void collective_admit(struct collective *collective, sinew_request *request);

/* Drops the messages for it that no receive awaits, now and later, so that their senders finish. */
COLD void collective_refuse_messages(struct collective *collective);

static inline bool collective_has_failed(const struct collective *collective)
{
    return collective->request->result != SINEW_OK;
}

/* For one that has failed and taken its last step. False if it has to await the cause. */
COLD bool collective_conclude(struct collective *collective);

static inline bool collective_step(struct collective *collective)
{
    if (unlikely(collective->sequence >= collective->comm->collectives->disputes.first_called_off))
        dispute_heed_verdicts(collective);
    if (!collective->step(collective)) return false;
    return likely(!collective_has_failed(collective)) || collective_conclude(collective);
}

/* Whether it must stop waiting for other ranks, and fail with fail_breach(). Its messages do so by
 * themselves; a wait on shared memory has to ask. */
static inline bool collective_is_ended(const struct collective *collective)
{
    return breach_ends(&collective->comm->breach, CLASS_COLLECTIVE,
                       collective_tag(collective->sequence));
}

COLD void collective_heed_breach(struct collective *collective);

COLD void collective_trace(const struct collective *collective);

static inline void collective_enlist(struct collective *collective, sinew_request *request)
{
    collective->request = request;
    struct collectives *collectives = collective->comm->collectives;
    collective->sequence = collectives->sequence++;
    collectives->disputes.signatures[collective->sequence % SIGNATURES_KEPT] =
        collective->signature;
    collective->failed_rank = collective->comm->rank;
    collective->moved = collective->awaits_cause = false;
    if (unlikely(request->context->trace)) collective_trace(collective);
    if (unlikely(collective->comm->breach.code)) collective_heed_breach(collective);
}

static ALWAYS_INLINE int collective_run(struct collective *collective)
{
    sinew_request request;
    request_init(&request, collective->comm->context, NULL);
    if (likely(collectives_are_idle(collective->comm))) {
        collective_enlist(collective, &request);
        if (!collective_step(collective)) collective_await(collective);
    } else {
        collective_await_turn(collective, &request);
    }
    collective->request = NULL;
    if (unlikely(request.is_traced)) trace_end(&request);
    return request_reap(&request);
}

/* Keeps the first failure, as described in sinew_last_error(). */
COLD void collective_fail(struct collective *collective, int result);

/* The same, even where a member's absence would explain it better. */
COLD void collective_keep_failure(struct collective *collective, int result);

/* Because another rank has failed with `cause`. `rank` is its `failed_rank`. */
COLD void collective_fail_after(struct collective *collective, int rank, int cause);

/* These record that `source` sent something else than this rank expected. */
COLD void collective_fail_size(struct collective *collective, int source, size_t sent,
                               size_t expected);
COLD void collective_fail_signature(struct collective *collective, int source, uint64_t signature);

/* For a rank that has finished the collective without sending what this one waits for. */
#define fail_left(source, collective)                                                              \
    fail(SINEW_ERR_MISMATCH, "rank %d and rank %d disagree on %s: the first has left it", source,  \
         (collective)->comm->rank, signature_name((collective)->signature))
