/* On one host, each rank reads every other's block. Otherwise the leaders gather their hosts'
 * blocks in the order of hosts, exchange them, and pass all of them on as they come. */
#include "coll/run.h"

/* The receive buffer itself serves if its blocks are packed in that order. */
static void lay_out(struct run *run)
{
    const struct placement *placement = run_placement(run);
    const struct blocks *blocks = &run->call.blocks;
    struct blocks *ordered = &run->ordered;
    int size = run->call.comm->size;
    bool is_ordered = placement->is_in_order;
    *ordered = *blocks;
    if (blocks->bytes) {
        size_t *bytes = run_allocate(run, (2L * size + 1) * sizeof *bytes);
        if (!bytes) return;
        size_t *offsets = bytes + size;
        offsets[0] = 0;
        for (int position = 0; position < size; position++) {
            bytes[position] = blocks->bytes[placement->ranks[position]];
            offsets[position + 1] = offsets[position] + bytes[position];
            is_ordered &= offsets[position] == blocks->offsets[position];
        }
        ordered->bytes = bytes;
        ordered->offsets = offsets;
    }
    if (!is_ordered) ordered->base = run_allocate(run, blocks_offset(ordered, size));
}

static void gather_on_host(struct run *run)
{
    const struct placement *placement = run_placement(run);
    struct blocks own_host = blocks_from(&run->ordered, placement->first[placement->host]);
    host_gather(run, 0, (struct iovec){(void *)run->call.send, run->call.bytes}, &own_host, NULL);
}

static size_t total_bytes(const struct run *run)
{
    return blocks_offset(&run->ordered, run->call.comm->size);
}

static void exchange_hosts(struct run *run)
{
    struct team leaders = team_of_leaders(run->call.comm, NO_ROOT);
    const struct placement *placement = run_placement(run);
    if (leaders.place >= 0) team_allgather(run, leaders);
    if (run->bulletin)
        host_relay(run, 0, run->ordered.base, total_bytes(run),
                   blocks_offset(&run->ordered, placement->first[placement->host]));
}

static void reach_host_in_messages(struct run *run)
{
    if (!run->bulletin) host_broadcast(run, 0, run->ordered.base, total_bytes(run));
}

static void put_in_place(struct run *run)
{
    const struct call *call = &run->call;
    for (int i = 0; run->ordered.base != call->blocks.base && i < call->comm->size; i++) {
        struct iovec block = blocks_part(&call->blocks, run_placement(run)->ranks[i]);
        /* In place, this rank's own may still be being sent. */
        if (block.iov_len && block.iov_base != call->send)
            copy_bytes(block.iov_base, run->ordered.base + blocks_offset(&run->ordered, i),
                       block.iov_len);
    }
}

static void choose(struct run *run)
{
    static stage *const by_leaders[] = {
        lay_out, gather_on_host, exchange_hosts, reach_host_in_messages, put_in_place, NULL};
    if (run_placement(run)->host_count == 1 && run->bulletin)
        host_allgather(run, run->call.send, &run->call.blocks);
    else
        run->next = by_leaders;
}

static stage *const stages[] = {choose, NULL};

static int describe_allgather(struct call *call, sinew_comm *comm, const void *send, void *recv,
                              size_t bytes_each)
{
    int result = call_init(call, comm, COLLECTIVE_ALLGATHER, stages);
    if (result == SINEW_OK) result = call_set_equal_blocks(call, "receive", recv, bytes_each);
    call->signature ^= signature_of_size(bytes_each);
    return result == SINEW_OK ? call_set_own_block(call, "send", send, bytes_each, true) : result;
}

static int describe_allgatherv(struct call *call, sinew_comm *comm, const void *send, void *recv,
                               const size_t *bytes, const size_t *offsets)
{
    int result = call_init(call, comm, COLLECTIVE_ALLGATHERV, stages);
    if (result == SINEW_OK) result = call_set_blocks(call, "receive", recv, bytes, offsets);
    if (result != SINEW_OK) return result;
    call_sign_blocks(call);
    return call_set_own_block(call, "send", send, bytes[comm->rank], true);
}

int sinew_allgather(sinew_comm *comm, const void *send, void *recv, size_t bytes_each,
                    sinew_request **request)
{
    struct run run;
    return run_post(&run, describe_allgather(&run.call, comm, send, recv, bytes_each), request);
}

int sinew_plan_allgather(sinew_comm *comm, const void *send, void *recv, size_t bytes_each,
                         sinew_plan **plan)
{
    struct call call;
    return call_plan(&call, describe_allgather(&call, comm, send, recv, bytes_each), plan);
}

int sinew_allgatherv(sinew_comm *comm, const void *send, void *recv, const size_t *recv_bytes,
                     const size_t *recv_offsets, sinew_request **request)
{
    struct run run;
    return run_post(
        &run, describe_allgatherv(&run.call, comm, send, recv, recv_bytes, recv_offsets), request);
}

int sinew_plan_allgatherv(sinew_comm *comm, const void *send, void *recv, const size_t *recv_bytes,
                          const size_t *recv_offsets, sinew_plan **plan)
{
    struct call call;
    return call_plan(&call, describe_allgatherv(&call, comm, send, recv, recv_bytes, recv_offsets),
                     plan);
}
