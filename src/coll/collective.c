#include "coll/collective.h"

#include "util/error.h"

#include <stdlib.h>

static bool run_queue(struct task *task)
{
    struct collectives *collectives = container_of(task, struct collectives, task);
    bool moved = false;
    while (!list_empty(&collectives->queue)) {
        struct collective *first = list_first(&collectives->queue, struct collective, link);
        if (!first->step(first)) {
            moved |= first->moved;
            first->moved = false;
            return moved;
        }
        moved = true;
        list_remove(&first->link);
        request_complete(first->request, SINEW_OK);
        if (first->request->pool) free(first);
    }
    list_remove(&task->link);
    return moved;
}

static void enqueue(struct collective *collective)
{
    sinew_comm *comm = collective->comm;
    if (collectives_are_idle(comm))
        list_append(&comm->context->tasks, &comm->collectives->task.link);
    list_append(&comm->collectives->queue, &collective->link);
}

void collective_await(struct collective *collective)
{
    enqueue(collective);
    request_await(collective->request, SINEW_FOREVER);
}

int collective_start(struct collective *collective, sinew_request **request)
{
    struct context *context = collective->comm->context;
    context_enter(context);
    sinew_request *started = pool_get(&context->requests);
    int result = SINEW_OK;
    if (started) {
        request_init(started, context, &context->requests);
        collective_enlist(collective, started);
        enqueue(collective);
        run_queue(&collective->comm->collectives->task);
        result = request_hand_over(started, request);
    } else {
        free(collective);
        result = fail_memory("a request");
    }
    context_leave(context);
    return result;
}

int collective_post(struct collective *collective, size_t bytes, sinew_request **request)
{
    if (!request) return collective_run(collective);
    struct collective *copy = malloc(bytes);
    if (!copy) return fail_memory("a collective");
    return collective_start(memcpy(copy, collective, bytes), request);
}

void collective_fail(struct collective *collective, int result)
{
    if (!collective_has_failed(collective)) collective->failed_rank = collective->comm->rank;
    request_note_failure(collective->request, result);
}

static const char *name_of(uint64_t signature)
{
    static const char *const names[] = {
        [COLLECTIVE_ALLTOALLV] = "sinew_alltoallv", [COLLECTIVE_BARRIER] = "sinew_barrier",
        [COLLECTIVE_BCAST] = "sinew_bcast",         [COLLECTIVE_ALLGATHER] = "sinew_allgather",
        [COLLECTIVE_ALLREDUCE] = "sinew_allreduce",
    };
    uint8_t kind = signature;
    return kind && kind < COUNT_OF(names) ? names[kind] : "an unknown collective";
}

void collective_fail_size(struct collective *collective, int source, size_t sent, size_t expected)
{
    collective_fail(collective, fail(SINEW_ERR_MISMATCH,
                                     "in %s, rank %d sent %zu bytes but rank %d expected %zu bytes",
                                     name_of(collective->signature), source, sent,
                                     collective->comm->rank, expected));
}

void collective_fail_signature(struct collective *collective, int source, uint64_t signature)
{
    int rank = collective->comm->rank;
    if ((uint8_t)signature == (uint8_t)collective->signature)
        sinew_private_describe("ranks %d and %d gave %s a different root, type, operation or turn",
                               source, rank, name_of(signature));
    else
        sinew_private_describe("rank %d called %s, but rank %d called %s", source,
                               name_of(signature), rank, name_of(collective->signature));
    collective_fail(collective, SINEW_ERR_MISMATCH);
}

int collectives_create(sinew_comm *comm)
{
    struct collectives *collectives = comm->collectives = calloc(1, sizeof *collectives);
    if (!collectives) return fail_memory("a communicator");
    list_init(&collectives->queue);
    collectives->task.step = run_queue;
    collectives->offsets = reallocarray(NULL, 2 * (size_t)comm->size, sizeof(size_t));
    if (!collectives->offsets) return fail_memory("a communicator");
    return placement_init(&collectives->placement, comm);
}

void collectives_destroy(sinew_comm *comm)
{
    struct collectives *collectives = comm->collectives;
    if (!collectives) return;
    placement_destroy(&collectives->placement);
    free(collectives->offsets);
    free(collectives);
}
