#include "coll/collective.h"

#include "coll/stall.h"
#include "p2p/arrival.h"
#include "p2p/breach.h"
#include "util/error.h"

#include <stdlib.h>

static bool run_queue(struct task *task)
{
    struct collectives *collectives = container_of(task, struct collectives, task);
    bool moved = false;
    list_for_each (item, &collectives->queue) {
        struct collective *first = container_of(item, struct collective, link);
        if (!(first->awaits_cause ? collective_conclude(first) : collective_step(first))) {
            if (first->moved)
                collectives->disputes.stalled = 0;
            else
                dispute_note_stall(first);
            moved |= first->moved;
            first->moved = false;
            return moved;
        }
        moved = true;
        list_remove(item);
        request_complete(first->request, SINEW_OK);
        if (first->request->pool) free(first);
    }
    list_remove(&task->link);
    return moved;
}

static void explain(const sinew_request *request)
{
    const struct collective *running = stall_running(request);
    stall_describe(running, signature_name(running->signature), request);
}

static void enqueue(struct collective *collective)
{
    static const struct request_ops ops = {.explain = explain};
    collective->request->ops = &ops;
    sinew_comm *comm = collective->comm;
    if (list_empty(&comm->collectives->queue))
        list_append(&comm->context->tasks, &comm->collectives->task.link);
    list_append(&comm->collectives->queue, &collective->link);
}

void collective_trace(const struct collective *collective)
{
    trace_begin(
        collective->request, !collective->request->pool,
        (struct trace_subject){signature_name(collective->signature), -1, SINEW_ANY_TAG, -1});
}

void collective_await(struct collective *collective)
{
    enqueue(collective);
    request_await(collective->request, SINEW_FOREVER);
}

void collective_admit(struct collective *collective, sinew_request *request)
{
    collective_enlist(collective, request);
    enqueue(collective);
}

static void take_place(struct collective *collective, sinew_request *request)
{
    const sinew_comm *comm = collective->comm;
    if (list_empty(&comm->collectives->held) || collectives_are_nested(comm->context)) {
        collective_admit(collective, request);
        return;
    }
    collective->request = request;
    collective->sequence = UINT64_MAX;
    list_append(&comm->collectives->held, &collective->link);
}

void collective_await_turn(struct collective *collective, sinew_request *request)
{
    take_place(collective, request);
    request_await(request, SINEW_FOREVER);
}

sinew_request *collective_queue(struct collective *collective)
{
    struct context *context = collective->comm->context;
    sinew_request *queued = pool_get(&context->requests);
    if (!queued) {
        free(collective);
        sinew_private_describe("out of memory for a request");
        return NULL;
    }
    request_init(queued, context, &context->requests);
    take_place(collective, queued);
    return queued;
}

int collective_hand_over(const sinew_comm *comm, sinew_request *queued, sinew_request **request)
{
    if (list_empty(&comm->collectives->held)) run_queue(&comm->collectives->task);
    return request_hand_over(queued, request);
}

static int start_copy(const struct collective *collective, size_t bytes, sinew_request **request)
{
    struct collective *copy = malloc(bytes);
    if (!copy) return fail_memory("a collective");
    sinew_request *queued = collective_queue(memcpy(copy, collective, bytes));
    return queued ? collective_hand_over(collective->comm, queued, request) : SINEW_ERR_MEMORY;
}

int collective_post(struct collective *collective, size_t bytes, sinew_request **request)
{
    struct context *context = collective->comm->context;
    context_enter(context);
    int result = request ? start_copy(collective, bytes, request) : collective_run(collective);
    context_leave(context);
    return result;
}

void collective_refuse_messages(struct collective *collective)
{
    breach_flush(collective->comm); /* before this rank can leave, and be taken for the cause */
    arrival_refuse_earlier(&(struct envelope){.comm = collective->comm,
                                              .traffic = CLASS_COLLECTIVE,
                                              .tag = collective_tag(collective->sequence + 1)});
}

/* A relayed failure can overtake the breach that caused it, which has the lost rank's name or the
 * reason for an abort. Whoever relayed it tells this rank of the breach too, or else is lost. */
bool collective_conclude(struct collective *collective)
{
    sinew_comm *comm = collective->comm;
    collective_refuse_messages(collective);
    if (collective->failed_rank != FAILED_BY_BREACH) return true;
    collective->awaits_cause = !breach_end_collectives(comm, collective_tag(collective->sequence));
    if (collective->awaits_cause) return false;
    breach_flush(comm);
    request_forget_failure(collective->request);
    request_note_failure(collective->request, fail_breach(&comm->breach));
    return true;
}

void collective_heed_breach(struct collective *collective)
{
    if (collective->comm->breach.lost || collective_is_ended(collective))
        collective_fail(collective, fail_breach(&collective->comm->breach));
}

void collective_keep_failure(struct collective *collective, int result)
{
    if (collective_has_failed(collective)) return;
    if (collective_is_ended(collective)) collective->failed_rank = FAILED_BY_BREACH;
    request_note_failure(collective->request, result);
}

void collective_fail(struct collective *collective, int result)
{
    sinew_comm *comm = collective->comm;
    if (result == SINEW_ERR_PEER &&
        breach_end_collectives(comm, collective_tag(collective->sequence)))
        result = fail_breach(&comm->breach);
    collective_keep_failure(collective, result);
}

void collective_fail_after(struct collective *collective, int rank, int cause)
{
    if (collective_has_failed(collective)) return;
    if (rank == FAILED_BY_BREACH)
        sinew_private_describe("the collective has been ended on another rank");
    else
        sinew_private_describe("the collective failed first on rank %d (%s), whose error says why",
                               rank, sinew_strerror(cause));
    collective_fail(collective, cause == SINEW_ERR_MISMATCH ? cause : SINEW_ERR_PEER);
    collective->failed_rank = rank;
}

void collective_fail_size(struct collective *collective, int source, size_t sent, size_t expected)
{
    collective_fail(collective, fail(SINEW_ERR_MISMATCH,
                                     "in %s, rank %d sent %zu bytes but rank %d expected %zu bytes",
                                     signature_name(collective->signature), source, sent,
                                     collective->comm->rank, expected));
}

void collective_fail_signature(struct collective *collective, int source, uint64_t signature)
{
    collective_fail(collective, signature_explain(source, signature, collective->comm->rank,
                                                  collective->signature));
}

int collectives_create(sinew_comm *comm)
{
    struct collectives *collectives = comm->collectives = calloc(1, sizeof *collectives);
    if (!collectives) return fail_memory("a communicator");
    list_init(&collectives->queue);
    list_init(&collectives->held);
    list_init(&collectives->plans);
    collectives->task.step = run_queue;
    collectives->model = model_of(comm->context);
    disputes_open(comm);
    return placement_init(&collectives->placement, comm);
}

void collectives_destroy(sinew_comm *comm)
{
    struct collectives *collectives = comm->collectives;
    if (!collectives) return;
    disputes_close(comm);
    stock_destroy(&collectives->stock);
    placement_destroy(&collectives->placement);
    free(collectives);
}
