/* Each host reduces each share to one of its reducers (see shares.h), and the reducers of one
 * number reduce it among themselves. Small data makes one share, whose reducers are the leaders. */
#include "coll/run.h"

/* A host may fold with this many times fewer ranks than it would by itself, for the overlap. */
enum { REDUCERS_FORGONE_MAX = 2 };

static bool is_scattered(const struct run *run)
{
    return run_is(run, COLLECTIVE_REDUCE_SCATTER) || run_is(run, COLLECTIVE_REDUCE_SCATTERV);
}

static bool is_alone(const struct run *run)
{
    return run->across.is_flat || run_placement(run)->local_size == 1;
}

static int place_of(const struct run *run, int reducer)
{
    return ring_step(team_leader(run->call.comm, run->call.root), reducer,
                     run_placement(run)->local_size);
}

/* At or above the count of reducers for a rank that is none. */
static int own_reducer(const struct run *run)
{
    const struct placement *placement = run_placement(run);
    if (run->across.is_flat) return 0;
    return ring_step(placement->local_rank, -place_of(run, 0), placement->local_size);
}

/* The place in this host of the rank that gets the whole result, or EVERYONE or NOBODY. */
static int collector_of(const struct run *run)
{
    const struct placement *placement = run_placement(run);
    int root = run->call.root;
    if (root == NO_ROOT) return is_scattered(run) ? NOBODY : EVERYONE;
    return placement->host_of[root] == placement->host ? placement->local_rank_of[root] : NOBODY;
}

static void cross(struct run *run, uint32_t segment)
{
    const struct call *call = &run->call;
    const struct across *across = &run->across;
    struct window share = shares_window(&across->shares, segment, own_reducer(run));
    struct team team = across->is_flat ? team_of_all(call->comm)
                                       : team_of_reducers(call->comm, call->root, own_reducer(run));
    int root = across->is_flat ? call->root : team.root_place;
    char *sum = sums_of_segment(&across->sums, segment);
    team_reduce(run, team, across->delivers ? NOBODY : root,
                is_alone(run) ? run_element_at(run, call->send, share.first) : sum, sum,
                share.count, across->shares.reducers);
}

/* ---- Share by share -------------------------------------------------------------------------- */

static uint32_t segment_under_way(const struct across *across)
{
    return across->share / across->shares.reducers;
}

static int reducer_under_way(const struct across *across)
{
    return (int)(across->share % across->shares.reducers);
}

static struct window share_under_way(const struct across *across)
{
    return shares_window(&across->shares, segment_under_way(across), reducer_under_way(across));
}

static void reduce_on_host(struct run *run)
{
    const struct across *across = &run->across;
    if (is_alone(run)) return;
    struct window share = share_under_way(across);
    int reducer = reducer_under_way(across);
    char *sum = reducer == own_reducer(run)
                    ? sums_of_segment(&across->sums, segment_under_way(across))
                    : NULL;
    host_reduce(run, place_of(run, reducer), run_element_at(run, run->call.send, share.first), sum,
                share.count);
}

static void cross_if_reducer(struct run *run)
{
    if (reducer_under_way(&run->across) == own_reducer(run))
        cross(run, segment_under_way(&run->across));
}

static void pass_to_collector(struct run *run)
{
    const struct across *across = &run->across;
    struct team host = team_of_host(run->call.comm);
    struct window share = share_under_way(across);
    size_t bytes = run_bytes_of(run, share.count);
    int place = place_of(run, reducer_under_way(across)), collector = collector_of(run);
    if (is_alone(run) || collector == NOBODY || collector == place) return;
    if (collector == EVERYONE) {
        host_broadcast(run, place, run_element_at(run, run->call.recv, share.first), bytes);
        return;
    }
    if (host.place == place)
        run_send(run, run->call.root, sums_of_segment(&across->sums, segment_under_way(across)),
                 bytes);
    if (host.place == collector)
        run_receive(run, team_rank(&host, place), run_element_at(run, run->call.recv, share.first),
                    bytes);
}

/* ---- Ending a reduce-scatter ----------------------------------------------------------------- */

/* What the reducers have of a share after halving it, leaf by leaf. */
static struct window part_of(struct window share, struct pairing pairing, int leaf)
{
    struct window part = butterfly_part(share.count, leaf, pairing.leaves);
    return (struct window){share.first + part.first, part.count};
}

static void expect_block(struct run *run, struct pairing pairing)
{
    const struct call *call = &run->call;
    const struct shares *shares = &run->across.shares;
    struct window block = run_window_of_block(run, &call->blocks, call->comm->rank);
    for (size_t index = block.first / shares->each;
         index * shares->each < block.first + block.count; index++) {
        int reducer = (int)(index % shares->reducers);
        struct window share = shares_window(shares, index / shares->reducers, reducer);
        struct team team = team_of_reducers(call->comm, NO_ROOT, reducer);
        for (int leaf = 0; leaf < pairing.leaves; leaf++) {
            struct window piece = window_overlap(block, part_of(share, pairing, leaf));
            if (piece.count)
                run_receive(run, team_rank(&team, pairing_first_operand(pairing, leaf)),
                            run_element_at(run, call->recv, piece.first - block.first),
                            run_bytes_of(run, piece.count));
        }
    }
}

static void send_parts(struct run *run, struct pairing pairing, int leaf)
{
    const struct call *call = &run->call;
    const struct across *across = &run->across;
    int rank = 0;
    for (uint32_t segment = 0; segment < across->shares.segments; segment++) {
        struct window share = shares_window(&across->shares, segment, own_reducer(run));
        struct window part = part_of(share, pairing, leaf);
        const char *sum = sums_of_segment(&across->sums, segment);
        for (size_t unsent = part.count; unsent > 0; rank += unsent > 0) {
            struct window piece =
                window_overlap(part, run_window_of_block(run, &call->blocks, rank));
            if (piece.count)
                run_send(run, rank, run_element_at(run, sum, piece.first - share.first),
                         run_bytes_of(run, piece.count));
            unsent -= piece.count;
        }
    }
}

static void deliver_parts(struct run *run)
{
    const struct placement *placement = run_placement(run);
    struct pairing pairing = pairing_of(placement->host_count);
    int leaf = pairing_leaf(pairing, placement->host);
    expect_block(run, pairing);
    if (own_reducer(run) < run->across.shares.reducers &&
        pairing_first_operand(pairing, leaf) == placement->host)
        send_parts(run, pairing, leaf);
}

static void announce_blocks(struct run *run)
{
    run->call.blocks.base = run->across.sums.base;
    if (!run->across.is_flat && run->call.arrays)
        host_announce(run, 0, &run->call.blocks, team_of_host(run->call.comm).ranks);
}

static void scatter_blocks(struct run *run)
{
    const struct call *call = &run->call;
    struct iovec own = {call->recv, blocks_bytes(&call->blocks, call->comm->rank)};
    if (own_reducer(run) == 0)
        run_copy(call->recv, blocks_part(&call->blocks, call->comm->rank).iov_base, own.iov_len);
    if (!run->across.is_flat)
        host_scatter(run, 0, own, &call->blocks, team_of_host(call->comm).ranks, call->arrays);
}

/* ---- Choosing -------------------------------------------------------------------------------- */

static void conclude(struct run *run)
{
    static stage *const by_parts[] = {deliver_parts, NULL};
    static stage *const from_leader[] = {announce_blocks, scatter_blocks, NULL};
    if (is_scattered(run)) run->next = run->across.delivers ? by_parts : from_leader;
}

static stage take_next_share;

static stage *const share_by_share[] = {reduce_on_host,  cross_if_reducer, pass_to_collector,
                                        take_next_share, conclude,         NULL};

static void take_next_share(struct run *run)
{
    struct across *across = &run->across;
    across->share++;
    if (segment_under_way(across) < across->shares.segments) run->next = share_by_share;
}

/* False if the data is small, or the hosts differ too much. All ranks find the same, whether or not
 * their own host has a bulletin. */
static bool divide(const struct run *run, struct shares *shares)
{
    const struct call *call = &run->call;
    const struct placement *placement = run_placement(run);
    const struct model *model = run_model(run);
    int size = placement->largest_size;
    size_t wanted = host_count_reducers(size, 0, call->bytes);
    if (!wanted || run->across.is_flat || placement->host_count == 1) return false;
    wanted = min_size(wanted, divide_up(size, model->crowding));
    size_t reducers =
        min_size(wanted, min_size(model_reducers(model, call->bytes), placement->smallest_size));
    if (reducers * REDUCERS_FORGONE_MAX < wanted) return false;
    *shares = shares_of(call->count, call->reduction.element_bytes, (int)reducers,
                        model_segments(model, placement->host_count, call->bytes));
    return true;
}

static void make_room_for_sums(struct run *run, struct across *across)
{
    const struct shares *shares = &across->shares;
    size_t bytes = run_bytes_of(run, min_size(shares->each, shares->total));
    int reducer = own_reducer(run);
    across->sums = (struct sums){NULL, bytes, shares->segments};
    if (reducer >= shares->reducers) return;
    if (collector_of(run) == EVERYONE || run->call.root == run->call.comm->rank) {
        across->sums.base =
            run_element_at(run, run->call.recv, shares_window(shares, 0, reducer).first);
        across->sums.stride *= shares->reducers;
    } else {
        across->sums.base = run_allocate(run, shares->segments * bytes);
    }
}

void reduce_across_hosts(struct run *run)
{
    static stage *const after_pipeline[] = {conclude, NULL};
    const struct call *call = &run->call;
    const struct placement *placement = run_placement(run);
    struct across *across = &run->across;
    /* Reducing host by host would change the order of the operands. */
    across->is_flat = !placement->is_in_order && !reduction_commutes(&call->reduction);
    across->shares = shares_undivided(call->count);
    across->share = 0;
    bool is_divided = divide(run, &across->shares);
    across->delivers = is_scattered(run) && !across->is_flat &&
                       (is_divided || model_prefers_halving(run_model(run), placement->host_count,
                                                            call->bytes, 1, false));
    make_room_for_sums(run, across);
    run->next = share_by_share;
    if (!run->bulletin || !is_divided || collective_has_failed(&run->collective)) return;
    run->next = after_pipeline;
    pipeline_begin(run, &(struct pipeline_plan){.input = call->send,
                                                .result = call->recv,
                                                .shares = across->shares,
                                                .sums = across->sums,
                                                .first_reducer = place_of(run, 0),
                                                .collector = collector_of(run),
                                                .cross = cross});
}
