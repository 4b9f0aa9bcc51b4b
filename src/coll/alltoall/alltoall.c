#include "coll/alltoall/alltoall.h"

#include "coll/alltoall/in_place.h"
#include "coll/alltoall/run.h"
#include "coll/inbox.h"

static const struct algorithm *const algorithms[] = {
    [ALGORITHM_AUTO] = &bundled_algorithm,      [ALGORITHM_LINEAR] = &linear_algorithm,
    [ALGORITHM_BRUCK] = &parlogna_algorithm,    [ALGORITHM_PARLOGNA] = &parlogna_algorithm,
    [ALGORITHM_PARLINNA] = &parlinna_algorithm, [ALGORITHM_ASYNC] = &async_algorithm,
};

int alltoall_check_settings(const struct settings *settings)
{
    return choice_parse(settings, &(struct choice){0});
}

int alltoall_create(sinew_comm *comm)
{
    struct workspace *workspace = comm->collectives->alltoall = calloc(1, sizeof *workspace);
    if (!workspace) return fail_memory("a communicator");
    int result = choice_parse(&comm->context->settings, &workspace->choice);
    if (result != SINEW_OK) return result;
    workspace->algorithm = algorithms[workspace->choice.name];
    workspace->arrays = calloc(4L * comm->size, sizeof *workspace->arrays);
    workspace->correspondents = calloc(comm->size, sizeof *workspace->correspondents);
    if (!workspace->arrays || !workspace->correspondents) return fail_memory("a communicator");
    return workspace->algorithm->create(comm);
}

void alltoall_destroy(sinew_comm *comm)
{
    struct workspace *workspace = comm->collectives ? workspace_of(comm) : NULL;
    if (!workspace) return;
    algorithms[workspace->choice.name]->destroy(comm);
    free(workspace->arrays);
    free(workspace->correspondents);
    free(workspace);
}

static bool step(struct collective *collective)
{
    struct alltoall *alltoall = (struct alltoall *)collective;
    if (!alltoall->stage(alltoall)) return false;
    if (alltoall->inbox) inbox_close(alltoall->inbox, collective);
    if (alltoall->runs) --*alltoall->runs;
    return true;
}

void alltoall_init(struct alltoall *alltoall, sinew_comm *comm, enum collective_kind kind)
{
    alltoall->collective.comm = comm;
    alltoall->collective.step = kind == COLLECTIVE_ALLTOALLV_IN_PLACE ? in_place_step : step;
    alltoall->collective.signature = kind;
    alltoall->inbox = NULL;
    alltoall->runs = NULL;
    alltoall->in_place = NULL;
    run_ready(alltoall);
}

static inline void spell_out(struct alltoall *alltoall, size_t *room, bool keep)
{
    int size = alltoall->collective.comm->size;
    if (keep || !alltoall->send.offsets) blocks_spell_out(&alltoall->send, size, room, keep);
    if (!alltoall->inbox && (keep || !alltoall->receive.offsets))
        blocks_spell_out(&alltoall->receive, size, room + 2L * size, keep);
}

static NOINLINE int post_on_heap(const struct alltoall *model, sinew_request **request)
{
    const sinew_comm *comm = model->collective.comm;
    size_t arrays = model->runs ? 0 : 4L * comm->size;
    struct alltoall *alltoall = malloc(sizeof *alltoall + arrays * sizeof(size_t));
    if (!alltoall) return fail_memory("a collective");
    *alltoall = *model;
    if (arrays) spell_out(alltoall, (size_t *)(alltoall + 1), true);
    sinew_request *started = collective_queue(&alltoall->collective);
    if (!started) return SINEW_ERR_MEMORY;
    if (model->runs) ++*model->runs;
    const struct algorithm *algorithm = workspace_of(comm)->algorithm;
    if (algorithm->work_ahead && model->collective.step == step &&
        list_empty(&comm->collectives->held))
        algorithm->work_ahead(alltoall, !request);
    return collective_hand_over(comm, started, request);
}

static ALWAYS_INLINE int post(struct alltoall *model, sinew_request **request)
{
    sinew_comm *comm = model->collective.comm;
    struct workspace *workspace = workspace_of(comm);
    int result = SINEW_OK;
    collectives_enter(comm->context);
    if (likely(!request && collectives_are_idle(comm) && !workspace->algorithm->work_ahead)) {
        spell_out(model, workspace->arrays, false);
        if (model->runs) ++*model->runs;
        result = collective_run(&model->collective);
    } else {
        result = post_on_heap(model, request);
    }
    collectives_leave(comm->context);
    return result;
}

int alltoall_post(struct alltoall *model, sinew_request **request)
{
    return post(model, request);
}

static ALWAYS_INLINE void init_call(struct alltoall *alltoall, sinew_comm *comm, const void *send,
                                    void *recv)
{
    bool in_place = send == SINEW_IN_PLACE;
    alltoall_init(alltoall, comm, in_place ? COLLECTIVE_ALLTOALLV_IN_PLACE : COLLECTIVE_ALLTOALLV);
    alltoall->send = (struct blocks){.base = in_place ? recv : (char *)send};
    alltoall->receive = (struct blocks){.base = recv};
}

int sinew_alltoallv(sinew_comm *comm, const void *send, const size_t *send_bytes,
                    const size_t *send_offsets, void *recv, const size_t *recv_bytes,
                    const size_t *recv_offsets, sinew_request **request)
{
    if (request) *request = NULL;
    if (unlikely(!comm)) return fail_no_comm();
    struct alltoall alltoall;
    init_call(&alltoall, comm, send, recv);
    alltoall.send.bytes = send_bytes;
    alltoall.send.offsets = send_offsets;
    alltoall.receive.bytes = recv_bytes;
    alltoall.receive.offsets = recv_offsets;
    int result = blocks_check("send", &alltoall.send, comm->size);
    if (likely(result == SINEW_OK)) result = blocks_check("receive", &alltoall.receive, comm->size);
    return likely(result == SINEW_OK) ? post(&alltoall, request) : result;
}

int sinew_alltoall(sinew_comm *comm, const void *send, void *recv, size_t bytes_each,
                   sinew_request **request)
{
    if (request) *request = NULL;
    if (!comm) return fail_no_comm();
    size_t total = 0;
    if (__builtin_mul_overflow(bytes_each, comm->size, &total)) total = SIZE_MAX;
    int result = buffer_check("send", send, total);
    if (result == SINEW_OK) result = buffer_check("receive", recv, total);
    if (result != SINEW_OK) return result;
    struct alltoall alltoall;
    init_call(&alltoall, comm, send, recv);
    alltoall.send.bytes_each = alltoall.receive.bytes_each = bytes_each;
    return alltoall_post(&alltoall, request);
}
