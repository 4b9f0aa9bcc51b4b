/* The default between hosts: one bundle of entries from each host to each.
 *
 * 1. Each rank writes a section of entries for each other host into its arena.
 * 2. Couriers share out the other hosts. Each merges its host's sections for one of them straight
 *    from the arenas, and routes that bundle to the same courier there, into whose arena it lands.
 *    Where the hosts are few, several couriers take one, each for a part of its ranks.
 * 3. Each rank reads its own entries from the couriers' arenas, and from its neighbours' bundles
 *    for their own host.
 *
 * All of it takes one round of the board, so a rank that is no courier waits just once. */
#include "coll/alltoall/bundled_state.h"
#include "coll/alltoall/bundles.h"
#include "coll/alltoall/couriers.h"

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
        *state->report = (struct report){.failed_rank = -1, .budget = state->budget};
        state->offset = board->arena_offset + (half - board->arena);
        bundles_write_sections(alltoall, (char *)(state->report + 1));
    }
    board_for_each (lane, board) {
        lane->source = buffer_of(&state->offset, sizeof state->offset);
        state->offsets[lane->local_rank] = 0;
    }
    host_exchange_begin(&alltoall->host, collective, place_offset, SOURCES_STAY);
    alltoall->host.awaited_by = state->courier_count;
    state->phase = SHARING_SECTIONS;
    state->next_lane = 0;
    if (state->own_count || !half) return;
    bundles_write_own(alltoall);
    finalize_report(state);
}

/* False until the neighbours have shared their sections. */
static bool find_reports(struct alltoall *alltoall)
{
    struct bundled *state = state_of(&alltoall->collective);
    const struct board *board = board_of(&alltoall->collective);
    if (!host_exchange_step(&alltoall->host)) return false;
    board_for_each (lane, board) {
        size_t offset = state->offsets[lane->local_rank];
        const struct report *report = offset ? (const void *)(lane->segment + offset) : NULL;
        /* An agreement that failed, or came garbled, may have left neighbours at odds. */
        if (unlikely(report && report->budget != state->budget)) {
            flight_fail_malformed(&alltoall->direct, lane->rank);
            report = NULL;
        }
        state->reports[lane->local_rank] = report;
    }
    return true;
}

static void begin_routing(struct alltoall *alltoall)
{
    struct collective *collective = &alltoall->collective;
    struct bundled *state = state_of(collective);
    couriers_begin(collective);
    if (!state->inbound || !state->own_count) return;
    couriers_step(collective);
    bundles_write_own(alltoall); /* while the others travel */
}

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

static bool step(struct alltoall *alltoall)
{
    struct bundled *state = state_of(&alltoall->collective);
    if (state->phase == SHARING_SECTIONS && find_reports(alltoall)) {
        begin_routing(alltoall);
        state->phase = ROUTING;
    }
    if (state->phase == ROUTING) {
        if (!couriers_step(&alltoall->collective)) return false;
        if (state->own_count) finalize_report(state);
        state->phase = AWAITING_REPORTS;
    }
    if (state->phase == AWAITING_REPORTS && are_reports_final(alltoall)) {
        bundles_read(alltoall);
        return true;
    }
    state->may_be_last = false;
    alltoall->collective.comm->context->waits_on_host = true;
    return false;
}

/* ---- Setting up ------------------------------------------------------------------------------ */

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
    state->offsets = calloc(placement->local_size, sizeof *state->offsets);
    state->reports = calloc(placement->local_size, sizeof(struct report *));
    if (!state->offsets || !state->reports) return fail_memory("a communicator");
    return couriers_create(comm, state, plan);
}

static void destroy(sinew_comm *comm)
{
    linear_algorithm.destroy(comm);
    struct bundled *state = workspace_of(comm)->bundled;
    if (!state) return;
    couriers_destroy(state);
    free(state->offsets);
    free(state->reports);
    free(state);
}

const struct algorithm bundled_algorithm = {create, destroy, prepare, begin, step, NULL};
