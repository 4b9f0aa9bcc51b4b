/* The reductions whose result goes to all ranks, to a root, or in blocks to each; and the barrier,
 * which is a reduction of nothing. Each host reduces to its leader, and the leaders among
 * themselves. */
#include "coll/run.h"

/* ---- Stages ---------------------------------------------------------------------------------- */

/* Reducing host by host would change the order of the operands. */
static bool is_flat(const struct run *run)
{
    return !run_placement(run)->is_in_order && !reduction_commutes(&run->call.reduction);
}

static bool is_scattered(const struct run *run)
{
    return run_is(run, COLLECTIVE_REDUCE_SCATTER) || run_is(run, COLLECTIVE_REDUCE_SCATTERV);
}

/* Where this rank can build the whole result. */
static char *room_for_result(struct run *run)
{
    const struct call *call = &run->call;
    bool has_room = !is_scattered(run) && (call->root == NO_ROOT || call->root == call->comm->rank);
    return has_room ? call->recv : run_allocate(run, call->bytes);
}

static void reduce_on_host(struct run *run)
{
    const struct call *call = &run->call;
    const struct placement *placement = run_placement(run);
    int leader = team_leader(call->comm, call->root);
    bool is_alone = placement->local_size == 1 || is_flat(run);
    run->partial = is_alone || placement->local_rank == leader ? room_for_result(run) : NULL;
    if (!is_alone && !collective_has_failed(&run->collective))
        host_reduce(run, leader, call->send, run->partial);
}

static void reduce_across(struct run *run)
{
    const struct call *call = &run->call;
    if (is_flat(run)) {
        team_reduce(run, team_of_all(call->comm), call->root, call->send, run->partial);
        return;
    }
    struct team leaders = team_of_leaders(call->comm, call->root);
    const char *input = run_placement(run)->local_size == 1 ? call->send : run->partial;
    if (leaders.place >= 0) team_reduce(run, leaders, leaders.root_place, input, run->partial);
}

static void spread_result(struct run *run)
{
    if (!is_flat(run)) host_broadcast(run, 0, run->call.recv, run->call.bytes);
}

static void reduce_on_only_host(struct run *run)
{
    host_reduce(run, run->call.root, run->call.send, run->call.recv);
}

static void announce_blocks(struct run *run)
{
    run->call.blocks.base = run->partial;
    if (!is_flat(run) && run->call.arrays)
        host_announce(run, 0, &run->call.blocks, team_of_host(run->call.comm).ranks);
}

static void scatter_blocks(struct run *run)
{
    const struct call *call = &run->call;
    struct iovec own = {call->recv, blocks_bytes(&call->blocks, call->comm->rank)};
    size_t offset = blocks_offset(&call->blocks, call->comm->rank);
    if (run->partial) copy_bytes(call->recv, run->partial + offset, own.iov_len);
    if (!is_flat(run))
        host_scatter(run, 0, own, &call->blocks, team_of_host(call->comm).ranks, call->arrays);
}

static void choose_scattering(struct run *run)
{
    static stage *const by_leaders[] = {reduce_on_host, reduce_across, announce_blocks,
                                        scatter_blocks, NULL};
    const struct call *call = &run->call;
    size_t element = call->reduction.element_bytes;
    if (run_placement(run)->host_count > 1 || !run->bulletin)
        run->next = by_leaders;
    else
        host_reduce_scatter(run, call->send, call->recv,
                            blocks_offset(&call->blocks, call->comm->rank) / element,
                            blocks_bytes(&call->blocks, call->comm->rank) / element);
}

static stage *const on_only_host[] = {reduce_on_only_host, NULL};
static stage *const to_all[] = {reduce_on_host, reduce_across, spread_result, NULL};
static stage *const to_root[] = {reduce_on_host, reduce_across, NULL};
static stage *const in_blocks[] = {choose_scattering, NULL};

/* ---- Calls ----------------------------------------------------------------------------------- */

static int describe(struct call *call, sinew_comm *comm, enum collective_kind kind,
                    stage *const *across_hosts)
{
    bool has_one_host = comm && comm->collectives->placement.host_count == 1;
    call->root = NO_ROOT;
    return call_init(call, comm, kind, has_one_host ? on_only_host : across_hosts);
}

static int describe_barrier(struct call *call, sinew_comm *comm)
{
    call->send = call->recv = NULL;
    call->bytes = call->count = 0;
    call->reduction.combine = NULL;
    call->reduction.own.commutes = true;
    return describe(call, comm, COLLECTIVE_BARRIER, to_all);
}

static int describe_allreduce(struct call *call, sinew_comm *comm, const void *send, void *recv,
                              size_t count, sinew_type type, sinew_op op)
{
    int result = describe(call, comm, COLLECTIVE_ALLREDUCE, to_all);
    if (result == SINEW_OK) result = call_set_reduction(call, send, recv, count, type, op);
    return result == SINEW_OK ? call_check_buffer("receive", recv, call->bytes) : result;
}

static int describe_reduce(struct call *call, sinew_comm *comm, const void *send, void *recv,
                           size_t count, sinew_type type, sinew_op op, int root)
{
    int result = describe(call, comm, COLLECTIVE_REDUCE, to_root);
    if (result == SINEW_OK) result = call_set_root(call, root);
    if (result == SINEW_OK) result = call_set_reduction(call, send, recv, count, type, op);
    if (result != SINEW_OK || comm->rank != root) return result;
    return call_check_buffer("receive", recv, call->bytes);
}

static int describe_reduce_scatter(struct call *call, sinew_comm *comm, const void *send,
                                   void *recv, size_t count_each, sinew_type type, sinew_op op)
{
    call->root = NO_ROOT;
    int result = call_init(call, comm, COLLECTIVE_REDUCE_SCATTER, in_blocks);
    if (result == SINEW_OK)
        result =
            call_set_reduction(call, send, recv, call_product(count_each, comm->size), type, op);
    if (result != SINEW_OK) return result;
    call->blocks = (struct blocks){.bytes_each = count_each * call->reduction.element_bytes};
    return call_check_buffer("receive", recv, call->blocks.bytes_each);
}

static int describe_reduce_scatterv(struct call *call, sinew_comm *comm, const void *send,
                                    void *recv, const size_t *counts, sinew_type type, sinew_op op)
{
    call->root = NO_ROOT;
    int result = call_init(call, comm, COLLECTIVE_REDUCE_SCATTERV, in_blocks);
    if (result != SINEW_OK) return result;
    if (!counts) return fail(SINEW_ERR_ARGUMENT, "the array of counts is NULL");
    size_t total = 0;
    for (int rank = 0; rank < comm->size; rank++)
        if (__builtin_add_overflow(total, counts[rank], &total)) total = SIZE_MAX;
    result = call_set_reduction(call, send, recv, total, type, op);
    if (result == SINEW_OK) result = call_set_blocks(call, "send", call->send, counts, NULL);
    if (result != SINEW_OK) return result;
    for (int i = 0; i < 2 * comm->size; i++) call->arrays[i] *= call->reduction.element_bytes;
    call_sign_blocks(call);
    return call_check_buffer("receive", recv, call->blocks.bytes[comm->rank]);
}

int sinew_barrier(sinew_comm *comm, sinew_request **request)
{
    struct run run;
    return run_post(&run, describe_barrier(&run.call, comm), request);
}

int sinew_plan_barrier(sinew_comm *comm, sinew_plan **plan)
{
    struct call call;
    return call_plan(&call, describe_barrier(&call, comm), plan);
}

int sinew_allreduce(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                    sinew_op op, sinew_request **request)
{
    struct run run;
    return run_post(&run, describe_allreduce(&run.call, comm, send, recv, count, type, op),
                    request);
}

int sinew_plan_allreduce(sinew_comm *comm, const void *send, void *recv, size_t count,
                         sinew_type type, sinew_op op, sinew_plan **plan)
{
    struct call call;
    return call_plan(&call, describe_allreduce(&call, comm, send, recv, count, type, op), plan);
}

int sinew_reduce(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                 sinew_op op, int root, sinew_request **request)
{
    struct run run;
    return run_post(&run, describe_reduce(&run.call, comm, send, recv, count, type, op, root),
                    request);
}

int sinew_plan_reduce(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                      sinew_op op, int root, sinew_plan **plan)
{
    struct call call;
    return call_plan(&call, describe_reduce(&call, comm, send, recv, count, type, op, root), plan);
}

int sinew_reduce_scatter(sinew_comm *comm, const void *send, void *recv, size_t count_each,
                         sinew_type type, sinew_op op, sinew_request **request)
{
    struct run run;
    return run_post(
        &run, describe_reduce_scatter(&run.call, comm, send, recv, count_each, type, op), request);
}

int sinew_plan_reduce_scatter(sinew_comm *comm, const void *send, void *recv, size_t count_each,
                              sinew_type type, sinew_op op, sinew_plan **plan)
{
    struct call call;
    return call_plan(&call, describe_reduce_scatter(&call, comm, send, recv, count_each, type, op),
                     plan);
}

int sinew_reduce_scatterv(sinew_comm *comm, const void *send, void *recv, const size_t *counts,
                          sinew_type type, sinew_op op, sinew_request **request)
{
    struct run run;
    return run_post(&run, describe_reduce_scatterv(&run.call, comm, send, recv, counts, type, op),
                    request);
}

int sinew_plan_reduce_scatterv(sinew_comm *comm, const void *send, void *recv, const size_t *counts,
                               sinew_type type, sinew_op op, sinew_plan **plan)
{
    struct call call;
    return call_plan(&call, describe_reduce_scatterv(&call, comm, send, recv, counts, type, op),
                     plan);
}
