/* Gathering to a root, and its mirror, scattering. Small equal blocks travel between hosts in
 * bundles, along a tree of leaders. The rest go straight between the root and other hosts' ranks,
 * since they are large, or only the root knows their sizes. */
#include "coll/run.h"

static bool is_root(const struct run *run)
{
    return run->call.comm->rank == run->call.root;
}

static int leader_of(const struct run *run)
{
    return team_leader(run->call.comm, run->call.root);
}

static bool is_with_root(const struct run *run, int rank)
{
    const struct placement *placement = run_placement(run);
    return placement->host_of[rank] == placement->host_of[run->call.root];
}

static struct iovec own_block(const struct run *run)
{
    return (struct iovec){(void *)run->call.send, run->call.bytes};
}

static bool sizes_differ(const struct run *run)
{
    return run_is(run, COLLECTIVE_GATHERV) || run_is(run, COLLECTIVE_SCATTERV);
}

static bool is_bundled(const struct run *run)
{
    return run_placement(run)->host_count > 1 && !sizes_differ(run) &&
           model_prefers_bundles(run_model(run), run->call.bytes);
}

/* ---- In bundles ------------------------------------------------------------------------------ */

/* Makes a leader's room for its subtree, and finds its own host's blocks there. */
static void lay_out(struct run *run)
{
    const struct call *call = &run->call;
    const struct placement *placement = run_placement(run);
    struct team leaders = team_of_leaders(call->comm, call->root);
    if (leaders.place < 0) return;
    struct subtree subtree = team_subtree(run, &leaders, call->bytes);
    int first = placement->first[subtree.first];
    run->partial = is_root(run) && placement->is_in_order
                       ? call->blocks.base
                       : run_allocate(run, (placement->first[subtree.end] - first) * call->bytes);
    struct blocks all = {.base = run->partial, .bytes_each = call->bytes};
    if (run->partial) all = blocks_from(&all, placement->first[placement->host] - first);
    run->ordered = all;
}

/* Between the order of hosts and that of ranks. */
static void reorder(struct run *run)
{
    const struct call *call = &run->call;
    if (!is_root(run) || run->partial == call->blocks.base || !call->bytes) return;
    for (int position = 0; position < call->comm->size; position++) {
        char *bundled = run->partial + position * call->bytes;
        char *own = call->blocks.base + run_placement(run)->ranks[position] * call->bytes;
        if (run_is(run, COLLECTIVE_GATHER))
            copy_bytes(own, bundled, call->bytes);
        else
            copy_bytes(bundled, own, call->bytes);
    }
}

static void bundle_host(struct run *run)
{
    host_gather(run, leader_of(run), own_block(run), &run->ordered, NULL);
}

static void gather_bundles(struct run *run)
{
    struct team leaders = team_of_leaders(run->call.comm, run->call.root);
    if (leaders.place >= 0) team_gather(run, leaders, run->partial, run->call.bytes);
}

static void scatter_bundles(struct run *run)
{
    struct team leaders = team_of_leaders(run->call.comm, run->call.root);
    if (leaders.place >= 0) team_scatter(run, leaders, run->partial, run->call.bytes);
}

static void unbundle_host(struct run *run)
{
    int leader = leader_of(run);
    struct iovec own = own_block(run);
    if (own.iov_len && !is_root(run) && run_placement(run)->local_rank == leader)
        copy_bytes(own.iov_base, run->ordered.base + leader * own.iov_len, own.iov_len);
    host_scatter(run, leader, own, &run->ordered, NULL, false);
}

/* ---- Straight -------------------------------------------------------------------------------- */

/* Between the root and each rank of the other hosts. */
static void cross_hosts(struct run *run, bool gathers)
{
    const struct call *call = &run->call;
    if (!is_with_root(run, call->comm->rank)) {
        if (gathers)
            run_send(run, call->root, call->send, call->bytes);
        else
            run_receive(run, call->root, own_block(run).iov_base, call->bytes);
    }
    if (!is_root(run) || run_placement(run)->host_count == 1) return;
    for (int rank = 0; rank < call->comm->size; rank++) {
        struct iovec block = blocks_part(&call->blocks, rank);
        if (is_with_root(run, rank)) continue;
        if (gathers)
            run_receive(run, rank, block.iov_base, block.iov_len);
        else
            run_send(run, rank, block.iov_base, block.iov_len);
    }
}

static void gather(struct run *run)
{
    static stage *const in_bundles[] = {lay_out, bundle_host, gather_bundles, reorder, NULL};
    const struct call *call = &run->call;
    if (is_bundled(run)) {
        run->next = in_bundles;
        return;
    }
    cross_hosts(run, true);
    if (is_with_root(run, call->comm->rank))
        host_gather(run, leader_of(run), own_block(run), &call->blocks,
                    team_of_host(call->comm).ranks);
}

static void scatter_on_host(struct run *run)
{
    const struct call *call = &run->call;
    if (is_with_root(run, call->comm->rank))
        host_scatter(run, leader_of(run), own_block(run), &call->blocks,
                     team_of_host(call->comm).ranks, sizes_differ(run));
}

/* Last, so that no other rank waits for it. */
static void keep_own_block(struct run *run)
{
    const struct call *call = &run->call;
    if (is_root(run))
        run_copy(own_block(run).iov_base, blocks_part(&call->blocks, call->root).iov_base,
                 call->bytes);
}

static void scatter(struct run *run)
{
    static stage *const in_bundles[] = {lay_out,       reorder,        scatter_bundles,
                                        unbundle_host, keep_own_block, NULL};
    const struct call *call = &run->call;
    if (is_bundled(run)) {
        run->next = in_bundles;
        return;
    }
    cross_hosts(run, false);
    if (sizes_differ(run) && is_with_root(run, call->comm->rank))
        host_announce(run, leader_of(run), &call->blocks, team_of_host(call->comm).ranks);
}

/* ---- Calls ----------------------------------------------------------------------------------- */

static stage *const gathering[] = {gather, NULL};
static stage *const scattering[] = {scatter, scatter_on_host, keep_own_block, NULL};

/* `all` is the root's side, and `own` each rank's. */
static int describe(struct call *call, sinew_comm *comm, enum collective_kind kind,
                    struct blocks all, struct iovec own, int root)
{
    bool gathers = kind == COLLECTIVE_GATHER || kind == COLLECTIVE_GATHERV;
    bool is_equal = kind == COLLECTIVE_GATHER || kind == COLLECTIVE_SCATTER;
    const char *role_of_all = gathers ? "receive" : "send";
    int result = call_init(call, comm, kind, gathers ? gathering : scattering);
    if (result == SINEW_OK) result = call_set_root(call, root);
    if (result != SINEW_OK) return result;
    if (is_equal) call->signature ^= signature_of_size(own.iov_len);
    if (comm->rank == root)
        result = is_equal ? call_set_equal_blocks(call, role_of_all, all.base, own.iov_len)
                          : call_set_blocks(call, role_of_all, all.base, all.bytes, all.offsets);
    if (result != SINEW_OK) return result;
    return call_set_own_block(call, gathers ? "send" : "receive", own.iov_base, own.iov_len,
                              comm->rank == root);
}

static int describe_gather(struct call *call, sinew_comm *comm, const void *send, void *recv,
                           size_t bytes_each, int root)
{
    return describe(call, comm, COLLECTIVE_GATHER, (struct blocks){.base = recv},
                    (struct iovec){(void *)send, bytes_each}, root);
}

static int describe_gatherv(struct call *call, sinew_comm *comm, const void *send,
                            size_t send_bytes, void *recv, const size_t *bytes,
                            const size_t *offsets, int root)
{
    return describe(call, comm, COLLECTIVE_GATHERV,
                    (struct blocks){.base = recv, .bytes = bytes, .offsets = offsets},
                    (struct iovec){(void *)send, send_bytes}, root);
}

static int describe_scatter(struct call *call, sinew_comm *comm, const void *send, void *recv,
                            size_t bytes_each, int root)
{
    return describe(call, comm, COLLECTIVE_SCATTER, (struct blocks){.base = (char *)send},
                    (struct iovec){recv, bytes_each}, root);
}

static int describe_scatterv(struct call *call, sinew_comm *comm, const void *send,
                             const size_t *bytes, const size_t *offsets, void *recv,
                             size_t recv_bytes, int root)
{
    return describe(call, comm, COLLECTIVE_SCATTERV,
                    (struct blocks){.base = (char *)send, .bytes = bytes, .offsets = offsets},
                    (struct iovec){recv, recv_bytes}, root);
}

int sinew_gather(sinew_comm *comm, const void *send, void *recv, size_t bytes_each, int root,
                 sinew_request **request)
{
    struct run run;
    return run_post(&run, describe_gather(&run.call, comm, send, recv, bytes_each, root), request);
}

int sinew_plan_gather(sinew_comm *comm, const void *send, void *recv, size_t bytes_each, int root,
                      sinew_plan **plan)
{
    struct call call;
    return call_plan(&call, describe_gather(&call, comm, send, recv, bytes_each, root), plan);
}

int sinew_gatherv(sinew_comm *comm, const void *send, size_t send_bytes, void *recv,
                  const size_t *recv_bytes, const size_t *recv_offsets, int root,
                  sinew_request **request)
{
    struct run run;
    return run_post(
        &run,
        describe_gatherv(&run.call, comm, send, send_bytes, recv, recv_bytes, recv_offsets, root),
        request);
}

int sinew_plan_gatherv(sinew_comm *comm, const void *send, size_t send_bytes, void *recv,
                       const size_t *recv_bytes, const size_t *recv_offsets, int root,
                       sinew_plan **plan)
{
    struct call call;
    return call_plan(
        &call,
        describe_gatherv(&call, comm, send, send_bytes, recv, recv_bytes, recv_offsets, root),
        plan);
}

int sinew_scatter(sinew_comm *comm, const void *send, void *recv, size_t bytes_each, int root,
                  sinew_request **request)
{
    struct run run;
    return run_post(&run, describe_scatter(&run.call, comm, send, recv, bytes_each, root), request);
}

int sinew_plan_scatter(sinew_comm *comm, const void *send, void *recv, size_t bytes_each, int root,
                       sinew_plan **plan)
{
    struct call call;
    return call_plan(&call, describe_scatter(&call, comm, send, recv, bytes_each, root), plan);
}

int sinew_scatterv(sinew_comm *comm, const void *send, const size_t *send_bytes,
                   const size_t *send_offsets, void *recv, size_t recv_bytes, int root,
                   sinew_request **request)
{
    struct run run;
    return run_post(
        &run,
        describe_scatterv(&run.call, comm, send, send_bytes, send_offsets, recv, recv_bytes, root),
        request);
}

int sinew_plan_scatterv(sinew_comm *comm, const void *send, const size_t *send_bytes,
                        const size_t *send_offsets, void *recv, size_t recv_bytes, int root,
                        sinew_plan **plan)
{
    struct call call;
    return call_plan(
        &call,
        describe_scatterv(&call, comm, send, send_bytes, send_offsets, recv, recv_bytes, root),
        plan);
}
