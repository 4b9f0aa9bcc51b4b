/* The reductions whose result goes to all ranks, to a root, or in blocks to each; and the barrier,
 * which is a reduction of nothing. */
#include "coll/run.h"

/* ---- Stages ---------------------------------------------------------------------------------- */

static stage *const across_hosts[] = {reduce_across_hosts, NULL};

static void reduce_on_only_host(struct run *run)
{
    host_reduce(run, run->call.root, run->call.send, run->call.recv, run->call.count);
}

static size_t own_bytes(const struct run *run)
{
    return blocks_bytes(&run->call.blocks, run->call.comm->rank);
}

/* In place, the block is built apart, since it belongs at another offset of the input. */
static void scatter_on_only_host(struct run *run)
{
    const struct call *call = &run->call;
    if (unlikely(!run->bulletin || call->bytes > HOST_REDUCE_SCATTER_MAX)) {
        run->next = across_hosts;
        return;
    }
    run->partial = call->send == call->recv ? run_allocate(run, own_bytes(run)) : call->recv;
    host_reduce_scatter(run, call->send, run->partial, &call->blocks);
}

static void put_block_in_place(struct run *run)
{
    run_copy(run->call.recv, run->partial, own_bytes(run));
}

static stage *const whole[] = {reduce_on_only_host, NULL};
static stage *const in_blocks[] = {scatter_on_only_host, put_block_in_place, NULL};

/* ---- Calls ----------------------------------------------------------------------------------- */

static int describe(struct call *call, sinew_comm *comm, enum collective_kind kind,
                    stage *const *on_only_host)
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
    return describe(call, comm, COLLECTIVE_BARRIER, whole);
}

static int describe_allreduce(struct call *call, sinew_comm *comm, const void *send, void *recv,
                              size_t count, sinew_type type, sinew_op op)
{
    int result = describe(call, comm, COLLECTIVE_ALLREDUCE, whole);
    if (result == SINEW_OK) result = call_set_reduction(call, send, recv, count, type, op);
    return result == SINEW_OK ? call_check_buffer("receive", recv, call->bytes) : result;
}

static int describe_reduce(struct call *call, sinew_comm *comm, const void *send, void *recv,
                           size_t count, sinew_type type, sinew_op op, int root)
{
    int result = describe(call, comm, COLLECTIVE_REDUCE, whole);
    if (result == SINEW_OK) result = call_set_root(call, root);
    if (result == SINEW_OK) result = call_set_reduction(call, send, recv, count, type, op);
    if (result != SINEW_OK || comm->rank != root) return result;
    return call_check_buffer("receive", recv, call->bytes);
}

static int describe_reduce_scatter(struct call *call, sinew_comm *comm, const void *send,
                                   void *recv, size_t count_each, sinew_type type, sinew_op op)
{
    int result = describe(call, comm, COLLECTIVE_REDUCE_SCATTER, in_blocks);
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
    int result = describe(call, comm, COLLECTIVE_REDUCE_SCATTERV, in_blocks);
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
