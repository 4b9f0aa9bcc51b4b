/* The default between hosts: one bundle of entries from each host to each.
 *
 * 1. Each rank writes a section of entries for each other host into its arena.
 * 2. Couriers share out the other hosts. Each merges its host's sections for one of them straight
 *    from the arenas, and routes that bundle to the same courier there, into whose arena it lands.
 *    Where the hosts are few, several couriers take one, each for a part of its ranks.
 * 3. Each rank reads its own entries from the couriers' arenas, and from its neighbours' bundles
 *    for their own host.
 *
 * All of it takes one round of the board, so a rank that is no courier waits just once.
 *
 * A bundle is the end of each receiver's run as a 32-bit offset, and then the runs. A section has a
 * budget, beyond which blocks go direct, so that everything fits the arenas under any skew. */
#include "coll/alltoall/bundling.h"
#include "coll/alltoall/manifest.h"
#include "coll/router.h"

/* A rank's half of its arena holds a report, the sections and then the bundles. */
struct report {
    _Alignas(CACHE_LINE) atomic_uint is_final; /* its bundles are all there; stored last */
    uint32_t has_direct_block;
    int32_t failed_rank; /* -1, or where a failure began that cost it a bundle */
};

/* Sections and bundles each begin with one of these for each distance round the ring of hosts, and
 * sections for each part there. */
struct extent {
    uint32_t offset;
    uint32_t bytes;
};

struct courier {
    struct router router;
    int number;
    int part;
    bool is_done;
};

struct bundled {
    enum { NEW, AGREEING, AGREED } setup;
    struct maximum shortfall;
    size_t budget; /* of a section */
    int parts;     /* the rank in place i of a host is in part i % parts */
    int team_size; /* a part's couriers. Member m takes the distances m + 1, m + 1 + size, ... */
    int courier_count; /* on each host, team after team */
    int own_count;     /* those that this rank plays */
    struct courier *own;

    size_t bundles_at; /* in a half */

    enum { SHARING_SECTIONS, ROUTING, AWAITING_REPORTS } phase;
    struct report *report; /* this rank's; NULL if the board is broken */
    char *inbound;
    uint64_t offset;   /* of that report in this rank's segment */
    uint64_t *offsets; /* by place in the host, like the next two; 0 for a rank that failed */
    const struct report **reports;
    struct cursor *cursors;
    bool may_be_last; /* to finalize its report, and so the one to wake the others */
    int next_lane;    /* the first whose report may not be final */
};

static struct bundled *state_of(const struct collective *collective)
{
    return workspace_of(collective->comm)->bundled;
}

static const struct placement *placement_of(const struct collective *collective)
{
    return &collective->comm->collectives->placement;
}

static struct board *board_of(const struct collective *collective)
{
    return collective->comm->collectives->board;
}

static int host_at(const struct placement *placement, int distance)
{
    return ring_step(placement->host, distance, placement->host_count);
}

static struct cursor extent_of(const void *table, int index)
{
    const struct extent *extent = (const struct extent *)table + index;
    return cursor_of((const char *)table + extent->offset, extent->bytes);
}

static struct cursor section_of(const struct bundled *state, int place, int distance, int part)
{
    return extent_of(state->reports[place] + 1, distance * state->parts + part);
}

static size_t index_bytes(int receivers)
{
    return receivers * sizeof(uint32_t);
}

/* ---- Writing ----------------------------------------------------------------------------------
 */

/* A section for one part of `host`, or with `ends` a bundle for all of it. Returns where it ends.
 */
static char *write_entries(struct alltoall *alltoall, int host, int part, char *to, uint32_t *ends)
{
    const sinew_comm *comm = alltoall->collective.comm;
    const struct placement *placement = placement_of(&alltoall->collective);
    struct correspondent *correspondents = workspace_of(comm)->correspondents;
    struct bundled *state = state_of(&alltoall->collective);
    const int *ranks = placement_ranks(placement, host);
    int count = placement_size(placement, host);
    int stride = ends ? 1 : state->parts;
    size_t room = state->budget * (ends ? state->parts : 1) - (size_t)count * VARINT_MAX;
    for (int i = part; i < count; i += stride) {
        struct correspondent *receiver = &correspondents[ranks[i]];
        size_t bytes = alltoall->send.bytes[ranks[i]];
        bool is_own = ranks[i] == comm->rank;
        /* A neighbour's block is staged either way, so it is bundled while there is room. */
        receiver->goes_direct = bytes > room || is_own || (receiver->goes_direct && !ends);
        if (!receiver->goes_direct) room -= bytes;
        to = entry_write(to, &alltoall->send, ranks[i], receiver->goes_direct);
        if (!ends) continue;
        ends[i] = to - (char *)ends;
        state->report->has_direct_block |= receiver->goes_direct && !is_own;
    }
    return to;
}

static void write_sections(struct alltoall *alltoall, char *table)
{
    const struct placement *placement = placement_of(&alltoall->collective);
    int parts = state_of(&alltoall->collective)->parts;
    struct extent *extent = (struct extent *)table + parts;
    size_t offset = (size_t)placement->host_count * parts * sizeof *extent;
    for (int distance = 1; distance < placement->host_count; distance++)
        for (int part = 0; part < parts; part++) {
            int host = host_at(placement, distance);
            size_t end = write_entries(alltoall, host, part, table + offset, NULL) - table;
            *extent++ = (struct extent){offset, end - offset};
            offset = end;
        }
}

static size_t room_for_bundle(const struct collective *collective, int sections)
{
    size_t bytes = index_bytes(placement_of(collective)->local_size);
    return round_up(bytes + sections * state_of(collective)->budget, CACHE_LINE);
}

static struct extent own_bundle(const struct collective *collective)
{
    size_t table = placement_of(collective)->host_count * sizeof(struct extent);
    return (struct extent){round_up(table, CACHE_LINE),
                           room_for_bundle(collective, state_of(collective)->parts)};
}

static void write_own_bundle(struct alltoall *alltoall)
{
    const struct placement *placement = placement_of(&alltoall->collective);
    char *inbound = state_of(&alltoall->collective)->inbound;
    *(struct extent *)inbound = own_bundle(&alltoall->collective);
    char *bundle = inbound + own_bundle(&alltoall->collective).offset;
    write_entries(alltoall, placement->host, 0, bundle + index_bytes(placement->local_size),
                  (uint32_t *)bundle);
}

static void finalize_report(struct bundled *state)
{
    /* Release: a neighbour that sees this sees the bundles. */
    if (state->report) atomic_store_explicit(&state->report->is_final, true, memory_order_release);
    state->may_be_last = true;
}

static bool place_offset(struct collective *collective, struct lane *lane, size_t bytes)
{
    lane->sink = buffer_of(&state_of(collective)->offsets[lane->local_rank], sizeof(uint64_t));
    return bytes == sizeof(uint64_t);
}

static void begin(struct alltoall *alltoall)
{
    struct collective *collective = &alltoall->collective;
    struct bundled *state = state_of(collective);
    struct board *board = board_of(collective);
    char *half = board_next_half(board);
    state->reports[placement_of(collective)->local_rank] = state->report = (struct report *)half;
    state->inbound = half ? half + state->bundles_at : NULL;
    if (half) {
        *state->report = (struct report){.failed_rank = -1};
        state->offset = board->arena_offset + (half - board->arena);
        write_sections(alltoall, (char *)(state->report + 1));
    }
    for (struct lane *lane = board->lanes; lane < board->lanes + board->lane_count; lane++) {
        lane->source = buffer_of(&state->offset, sizeof state->offset);
        state->offsets[lane->local_rank] = 0;
    }
    host_exchange_begin(&alltoall->host, collective, place_offset);
    alltoall->host.awaited_by = state->courier_count;
    state->phase = SHARING_SECTIONS;
    state->next_lane = 0;
    if (state->own_count || !half) return;
    write_own_bundle(alltoall);
    finalize_report(state);
}

/* False until the neighbours have shared their sections. */
static bool find_reports(struct alltoall *alltoall)
{
    struct bundled *state = state_of(&alltoall->collective);
    const struct board *board = board_of(&alltoall->collective);
    if (!host_exchange_step(&alltoall->host)) return false;
    for (const struct lane *lane = board->lanes; lane < board->lanes + board->lane_count; lane++) {
        size_t offset = state->offsets[lane->local_rank];
        state->reports[lane->local_rank] = offset ? (const void *)(lane->segment + offset) : NULL;
    }
    return true;
}

/* ---- The couriers -----------------------------------------------------------------------------
 */

static int distance_of(const struct router *router, int slot)
{
    return router->ring.shift + router->ring.stride * slot;
}

static int rank_at(const struct router *router, int host)
{
    const struct placement *placement = placement_of(router->flight.collective);
    int number = container_of(router, struct courier, router)->number;
    return placement_ranks(placement, host)[number % placement_size(placement, host)];
}

static int part_of(const struct router *router)
{
    return container_of(router, struct courier, router)->part;
}

static int receivers_of(const struct router *router, int slot)
{
    const struct placement *placement = placement_of(router->flight.collective);
    int ranks = placement_size(placement, host_at(placement, distance_of(router, slot)));
    return (int)divide_up(ranks - part_of(router), state_of(router->flight.collective)->parts);
}

static size_t measure(struct router *router, int slot)
{
    const struct placement *placement = placement_of(router->flight.collective);
    const struct bundled *state = state_of(router->flight.collective);
    int distance = distance_of(router, slot);
    size_t bytes = index_bytes(receivers_of(router, slot));
    for (int place = 0; place < placement->local_size; place++) {
        struct cursor section = section_of(state, place, distance, part_of(router));
        bytes += section.end - section.at;
    }
    return bytes;
}

static void merge_sections(struct router *router, int slot, char *bundle)
{
    const struct placement *placement = placement_of(router->flight.collective);
    const struct bundled *state = state_of(router->flight.collective);
    int distance = distance_of(router, slot);
    int receivers = receivers_of(router, slot);
    for (int place = 0; place < placement->local_size; place++)
        state->cursors[place] = section_of(state, place, distance, part_of(router));
    char *to = bundle + index_bytes(receivers);
    for (int receiver = 0; receiver < receivers; receiver++) {
        for (int place = 0; place < placement->local_size; place++)
            to = entry_forward(to, &state->cursors[place]);
        memcpy(bundle + index_bytes(receiver), &(uint32_t){to - bundle}, sizeof(uint32_t));
    }
}

static struct extent *inbound_extent(struct router *router, int slot)
{
    return (struct extent *)state_of(router->flight.collective)->inbound +
           distance_of(router, slot);
}

static struct iovec landing(struct router *router, int slot)
{
    const struct collective *collective = router->flight.collective;
    const struct placement *placement = placement_of(collective);
    if (unlikely(!state_of(collective)->inbound)) return (struct iovec){0};
    int sources = placement_size(placement, host_at(placement, -distance_of(router, slot)));
    return (struct iovec){state_of(collective)->inbound + inbound_extent(router, slot)->offset,
                          room_for_bundle(collective, sources)};
}

static void arrive(struct router *router, int slot, const char *data, size_t bytes)
{
    struct iovec place = landing(router, slot);
    if (bytes > place.iov_len) return; /* its receivers find it empty */
    if (data != place.iov_base) copy_bytes(place.iov_base, data, bytes);
    inbound_extent(router, slot)->bytes = bytes;
}

static void lay_out_inbound(struct collective *collective)
{
    struct bundled *state = state_of(collective);
    size_t offset = own_bundle(collective).offset + own_bundle(collective).bytes;
    for (struct courier *courier = state->own; courier < state->own + state->own_count; courier++)
        for (int slot = 0; slot < courier->router.ring.slots; slot++) {
            *inbound_extent(&courier->router, slot) = (struct extent){.offset = offset};
            offset += landing(&courier->router, slot).iov_len;
        }
}

static bool route(struct collective *collective)
{
    struct bundled *state = state_of(collective);
    bool is_done = true;
    for (struct courier *courier = state->own; courier < state->own + state->own_count; courier++) {
        courier->is_done = courier->is_done || router_step(&courier->router);
        is_done &= courier->is_done;
        if (unlikely(courier->router.flight.has_failed) && state->report)
            state->report->failed_rank = collective->failed_rank;
    }
    return is_done;
}

static void begin_routing(struct alltoall *alltoall)
{
    struct collective *collective = &alltoall->collective;
    const struct placement *placement = placement_of(collective);
    struct bundled *state = state_of(collective);
    bool has_all = true;
    for (int place = 0; place < placement->local_size; place++) has_all &= !!state->reports[place];
    for (struct courier *courier = state->own; courier < state->own + state->own_count; courier++) {
        router_begin(&courier->router, collective);
        courier->router.flight.has_failed = !has_all;
        courier->is_done = false;
    }
    if (!state->inbound || !state->own_count) return;
    lay_out_inbound(collective);
    route(collective);
    write_own_bundle(alltoall); /* while the others travel */
}

/* ---- Reading ----------------------------------------------------------------------------------
 */

static bool are_reports_final(struct alltoall *alltoall)
{
    struct bundled *state = state_of(&alltoall->collective);
    const struct board *board = board_of(&alltoall->collective);
    for (; state->next_lane < board->lane_count; state->next_lane++) {
        const struct lane *lane = &board->lanes[state->next_lane];
        const struct report **report = &state->reports[lane->local_rank];
        /* Acquire: pairs with finalize_report(). */
        if (!*report || atomic_load_explicit(&(*report)->is_final, memory_order_acquire)) continue;
        if (unlikely(collective_is_ended(&alltoall->collective)))
            collective_heed_breach(&alltoall->collective);
        else if (unlikely(lane->peer->state != PEER_OPEN))
            collective_fail(&alltoall->collective, fail_peer(lane->peer));
        else
            return false;
        *report = NULL;
    }
    if (state->may_be_last && board->lane_count) board->shm->ops->wake_all(board->shm);
    return true;
}

/* This rank is in `place` among the bundle's `receivers`. */
static void read_bundle(struct alltoall *alltoall, int holder, int distance, int place,
                        int receivers, const int *sources, int count)
{
    const struct bundled *state = state_of(&alltoall->collective);
    if (unlikely(!state->reports[holder])) return;
    struct cursor bundle =
        extent_of((const char *)state->reports[holder] + state->bundles_at, distance);
    size_t bytes = bundle.end - bundle.at;
    struct cursor run = {0};
    if (likely(bytes > index_bytes(receivers))) {
        const uint32_t *ends = (const uint32_t *)bundle.at;
        size_t start = place ? ends[place - 1] : index_bytes(receivers);
        if (likely(start <= ends[place] && ends[place] <= bytes))
            run = cursor_of(bundle.at + start, ends[place] - start);
    }
    for (int i = 0; i < count; i++) manifest_accept(alltoall, sources[i], &run, true);
}

static void read_bundles(struct alltoall *alltoall)
{
    const struct placement *placement = placement_of(&alltoall->collective);
    const struct bundled *state = state_of(&alltoall->collective);
    for (int place = 0; place < placement->local_size; place++) {
        const struct report *report = state->reports[place];
        if (unlikely(!report)) continue;
        if (unlikely(report->failed_rank >= 0))
            collective_fail_after(&alltoall->collective, report->failed_rank, SINEW_ERR_PEER);
        alltoall->uses_board |= report->has_direct_block;
    }
    for (int place = 0; place < placement->local_size; place++)
        read_bundle(alltoall, place, 0, placement->local_rank, placement->local_size,
                    placement_ranks(placement, placement->host) + place, 1);
    int part = placement->local_rank % state->parts;
    int place = placement->local_rank / state->parts;
    int receivers = (int)divide_up(placement->local_size - part, state->parts);
    for (int distance = 1; distance < placement->host_count; distance++) {
        int host = host_at(placement, -distance);
        int courier = part * state->team_size + (distance - 1) % state->team_size;
        read_bundle(alltoall, courier % placement->local_size, distance, place, receivers,
                    placement_ranks(placement, host), placement_size(placement, host));
    }
}

static bool step(struct alltoall *alltoall)
{
    struct bundled *state = state_of(&alltoall->collective);
    if (state->phase == SHARING_SECTIONS && find_reports(alltoall)) {
        begin_routing(alltoall);
        state->phase = ROUTING;
    }
    if (state->phase == ROUTING) {
        if (!route(&alltoall->collective)) return false;
        if (state->own_count) finalize_report(state);
        state->phase = AWAITING_REPORTS;
    }
    if (state->phase == AWAITING_REPORTS && are_reports_final(alltoall)) {
        read_bundles(alltoall);
        return true;
    }
    state->may_be_last = false;
    alltoall->collective.comm->context->waits_on_host = true;
    return false;
}

/* ---- Setting up -------------------------------------------------------------------------------
 */

/* What is left of `room` for each section that a rank may have to hold; 0 if too little. */
static size_t section_budget(const struct placement *placement, const struct bundled *state,
                             size_t room)
{
    size_t hosts = placement->host_count;
    size_t bundles = divide_up(state->courier_count, placement->smallest_size) *
                     divide_up(hosts - 1, state->team_size);
    size_t sections =
        hosts * state->parts + min_size(bundles * placement->largest_size, placement->first[hosts]);
    size_t indexes = (hosts + 3) * ((state->parts + 1) * sizeof(struct extent) +
                                    index_bytes(placement->largest_size) + CACHE_LINE);
    size_t budget = (room - min_size(room, indexes)) / sections;
    return budget >= (size_t)placement->largest_size * VARINT_MAX ? budget : 0;
}

static bool prepare(struct alltoall *alltoall)
{
    struct collective *collective = &alltoall->collective;
    struct workspace *workspace = workspace_of(collective->comm);
    struct bundled *state = workspace->bundled;
    if (likely(state->setup == AGREED)) return true;
    if (!board_prepare(collective)) return false;
    size_t room =
        board_of(collective)->state == BOARD_ABSENT ? 0 : board_of(collective)->half_bytes;
    if (state->setup == NEW) maximum_begin(&state->shortfall, collective, UINT64_MAX - room);
    state->setup = AGREEING;
    if (!maximum_step(&state->shortfall)) return false;

    state->setup = AGREED;
    room = min_size(UINT64_MAX - state->shortfall.value,
                    collective->comm->context->settings.scratch_limit / 4);
    state->budget = section_budget(placement_of(collective), state, room);
    size_t hosts = placement_of(collective)->host_count;
    state->bundles_at =
        round_up(sizeof(struct report) +
                     state->parts * (hosts * sizeof(struct extent) + (hosts - 1) * state->budget),
                 CACHE_LINE);
    workspace->has_board = state->budget > 0;
    if (!state->budget) workspace->algorithm = &linear_algorithm;
    return true;
}

static int create_couriers(sinew_comm *comm, struct bundled *state, struct bundling plan)
{
    static const struct router_ops ops = {rank_at, measure, merge_sections, arrive, landing};
    const struct placement *placement = &comm->collectives->placement;
    struct workspace *workspace = workspace_of(comm);
    int others = placement->host_count - 1;
    int team_size = state->team_size = plan.team_size;
    int count = state->courier_count = plan.team_size * plan.parts;
    state->parts = plan.parts;

    int result = SINEW_OK;
    for (int number = placement->local_rank; number < count && result == SINEW_OK;
         number += placement->local_size) {
        struct courier *courier = &state->own[state->own_count++];
        struct ring_shape ring = {.size = placement->host_count,
                                  .place = placement->host,
                                  .shift = number % team_size + 1,
                                  .stride = team_size,
                                  .slots = (int)divide_up(others - number % team_size, team_size),
                                  .radix = plan.radix,
                                  .batch = workspace->choice.batch};
        result = router_init(&courier->router, &ops, ring, CHANNEL_ROUTER + number);
        courier->number = number;
        courier->part = number / team_size;
    }
    return result;
}

static int create(sinew_comm *comm)
{
    const struct placement *placement = &comm->collectives->placement;
    /* What all ranks fall back on if one has no room in shared memory. */
    int result = linear_algorithm.create(comm);
    if (result != SINEW_OK || placement->host_count == 1) return result;

    struct workspace *workspace = workspace_of(comm);
    struct model model = model_of(comm->context);
    struct bundling plan =
        bundling_plan(&model, placement, TYPICAL_RELAYED_BYTES, workspace->choice.radix);
    if (placement->largest_size == 1) {
        /* A bundle would hold one entry, so ParLogNa does the same with fewer copies. */
        workspace->algorithm = &parlogna_algorithm;
        workspace->relay_max = min_size(workspace->relay_max, plan.block_max);
        return SINEW_OK;
    }
    workspace->relay_max = plan.block_max;

    struct bundled *state = workspace->bundled = calloc(1, sizeof *state);
    if (!state) return fail_memory("a communicator");
    state->own =
        calloc(divide_up(placement->largest_size, placement->local_size), sizeof *state->own);
    state->offsets = calloc(placement->local_size, sizeof *state->offsets);
    state->reports = calloc(placement->local_size, sizeof(struct report *));
    state->cursors = calloc(placement->local_size, sizeof *state->cursors);
    if (!state->own || !state->offsets || !state->reports || !state->cursors)
        return fail_memory("a communicator");
    return create_couriers(comm, state, plan);
}

static void destroy(sinew_comm *comm)
{
    linear_algorithm.destroy(comm);
    struct bundled *state = workspace_of(comm)->bundled;
    if (!state) return;
    for (int i = 0; i < state->own_count; i++) router_destroy(&state->own[i].router);
    free(state->own);
    free(state->offsets);
    free(state->reports);
    free(state->cursors);
    free(state);
}

const struct algorithm bundled_algorithm = {create, destroy, prepare, begin, step, NULL};
