/* ParLinNa. The ranks of a host route their entries among themselves, until the one in place g
 * holds all that the host has for the ranks in place g of every host. It sends each of those its
 * entries, coalesced in one message or staggered in one for each source. Places count modulo the
 * host's size.
 *
 * AsyncParLinNa does the same in pieces, each for some of the hosts. The pieces pass through two
 * slots in turn, so that the posting thread fills one, without the lock, while the service thread
 * sends the other, be it of the same call or of the call before. */
#include "coll/alltoall/manifest.h"
#include "coll/alltoall/parlinna_fill.h"
#include "coll/alltoall/parlinna_state.h"
#include "core/service.h"

/* ---- Within the host ------------------------------------------------------------------------- */

static struct slot *slot_being_routed(struct router *router)
{
    struct parlinna *state = container_of(router, struct parlinna, router);
    return &state->slots[state->routes % 2];
}

static int rank_at(const struct router *router, int place)
{
    const struct placement *placement = placement_of(router->flight.collective);
    return placement_ranks(placement, placement->host)[place];
}

static size_t measure(struct router *router, int distance)
{
    const size_t *ends = slot_being_routed(router)->ends;
    int place = ring_step(router->ring.place, distance, router->ring.size);
    return ends[place + 1] - ends[place];
}

static const char *run_for(struct router *router, int distance)
{
    const struct slot *slot = slot_being_routed(router);
    return slot->filled.data +
           slot->ends[ring_step(router->ring.place, distance, router->ring.size)];
}

static void write_slot(struct router *router, int distance, char *to)
{
    copy_bytes(to, run_for(router, distance), measure(router, distance));
}

static void arrive(struct router *router, int distance, const char *data, size_t bytes)
{
    int place = ring_step(router->ring.place, -distance, router->ring.size);
    struct scratch *gathered = &slot_being_routed(router)->gathered[place];
    if (scratch_resize(gathered, bytes))
        copy_bytes(gathered->data, data, bytes);
    else
        flight_fail_memory(&router->flight);
}

static void ready_for_sending(struct alltoall *alltoall, struct slot *slot)
{
    struct parlinna *state = state_of(alltoall);
    slot->flight = (struct flight){&alltoall->collective, .relays = true,
                                   .has_failed = state->router.flight.has_failed};
    size_t total = 0;
    for (int place = 0; place < state->router.ring.size; place++) {
        slot->cursors[place] = cursor_of(slot->gathered[place].data, slot->gathered[place].bytes);
        total += slot->gathered[place].bytes;
    }
    bool is_staggered = workspace_of(alltoall->collective.comm)->choice.is_staggered;
    if (!scratch_resize(&slot->coalesced, is_staggered ? 0 : total))
        flight_fail_memory(&slot->flight);
    slot->coalesced.bytes = 0;
    slot->state = SLOT_SENDING;
}

static bool route_piece(struct alltoall *alltoall)
{
    struct parlinna *state = state_of(alltoall);
    struct router *router = &state->router;
    struct slot *slot = slot_being_routed(router);
    if (state->pieces_routed == state->pieces) return false;
    if (atomic_load_explicit(&slot->state, memory_order_acquire) == SLOT_READY) {
        slot->state = SLOT_ROUTING;
        router_begin(router, &alltoall->collective);
        if (slot->filled.data)
            arrive(router, 0, run_for(router, 0), measure(router, 0));
        else
            flight_fail_memory(&router->flight);
    }
    if (slot->state != SLOT_ROUTING || !router_step(router)) return false;
    ready_for_sending(alltoall, slot);
    state->routes++;
    state->pieces_routed++;
    return true;
}

/* ---- Between hosts --------------------------------------------------------------------------- */

static void keep_own_entries(struct alltoall *alltoall, struct slot *slot)
{
    const struct placement *placement = placement_of(&alltoall->collective);
    for (int place = 0; place < placement->local_size && !slot->flight.has_failed; place++)
        manifest_accept(alltoall, placement_ranks(placement, placement->host)[place],
                        &slot->cursors[place], false);
}

/* Returns how many of the host's sources the message was for. */
static int send_entries(struct alltoall *alltoall, struct slot *slot, int to, int first)
{
    int places = placement_of(&alltoall->collective)->local_size;
    if (workspace_of(alltoall->collective.comm)->choice.is_staggered) {
        struct cursor *cursor = &slot->cursors[first];
        const char *start = cursor->at;
        entry_read(cursor, &(struct entry){0});
        flight_send(&slot->flight, CHANNEL_MANIFEST, to, start, cursor->at - start);
        return 1;
    }
    char *start = slot->coalesced.data + slot->coalesced.bytes;
    char *end = start;
    for (int place = 0; place < places && !slot->flight.has_failed; place++)
        end = entry_forward(end, &slot->cursors[place]);
    slot->coalesced.bytes += end - start;
    flight_send(&slot->flight, CHANNEL_MANIFEST, to, start, end - start);
    return places;
}

static bool send_piece(struct alltoall *alltoall)
{
    const struct placement *placement = placement_of(&alltoall->collective);
    struct parlinna *state = state_of(alltoall);
    struct slot *slot = &state->slots[state->sends % 2];
    struct walk *out = &state->out;
    if (state->pieces_sent == state->pieces_routed) return false;
    while (out->distance < first_distance(alltoall, state->pieces_sent + 1)) {
        int host = host_at(placement, out->distance);
        if (out->distance == 0) keep_own_entries(alltoall, slot);
        if (out->distance == 0 || out->place >= placement_size(placement, host)) {
            *out = (struct walk){out->distance + 1, placement->local_rank, 0};
            continue;
        }
        if (slot->flight.sends >= (unsigned)state->batch) return false;
        out->source +=
            send_entries(alltoall, slot, placement_ranks(placement, host)[out->place], out->source);
        if (out->source == placement->local_size)
            *out = (struct walk){out->distance, out->place + placement->local_size, 0};
    }
    if (!flight_has_landed(&slot->flight)) return false;
    slot->state = SLOT_FREE;
    state->sends++;
    state->pieces_sent++;
    return true;
}

static void expect_batch(struct alltoall *alltoall)
{
    const struct placement *placement = placement_of(&alltoall->collective);
    bool is_staggered = workspace_of(alltoall->collective.comm)->choice.is_staggered;
    struct parlinna *state = state_of(alltoall);
    struct walk *in = &state->in;
    for (; state->expected < state->batch && in->distance < placement->host_count;
         state->expected++) {
        int host = host_at(placement, -in->distance);
        const int *ranks = placement_ranks(placement, host);
        int size = placement_size(placement, host);
        struct awaited *awaited = &state->awaited[state->expected];
        awaited->sources = ranks + in->source;
        awaited->source_count = is_staggered ? 1 : size;
        flight_receive_parcel(&state->incoming, CHANNEL_MANIFEST,
                              ranks[placement->local_rank % size], (struct iovec){0},
                              &awaited->parcel);
        in->source += awaited->source_count;
        if (in->source == size) *in = (struct walk){.distance = in->distance + 1};
    }
}

/* True when all have come. */
static bool receive_entries(struct alltoall *alltoall)
{
    struct parlinna *state = state_of(alltoall);
    while (flight_has_landed(&state->incoming)) {
        for (struct awaited *one = state->awaited; one < state->awaited + state->expected; one++) {
            struct cursor cursor = cursor_of(one->parcel.data, one->parcel.status.bytes);
            for (int i = 0; i < one->source_count && !state->incoming.has_failed; i++)
                manifest_accept(alltoall, one->sources[i], &cursor, false);
            free(one->parcel.data);
        }
        state->expected = 0;
        expect_batch(alltoall);
        if (!state->expected) return true;
    }
    return false;
}

/* ---- The algorithm --------------------------------------------------------------------------- */

static void begin(struct alltoall *alltoall)
{
    struct parlinna *state = state_of(alltoall);
    state->pieces_routed = state->pieces_sent = 0;
    state->out = (struct walk){0};
    state->in = (struct walk){.distance = 1};
    state->incoming = (struct flight){.collective = &alltoall->collective};
}

static bool step(struct alltoall *alltoall)
{
    struct parlinna *state = state_of(alltoall);
    for (bool moved = true; moved; alltoall->collective.moved |= moved) {
        moved = parlinna_fill(alltoall);
        moved |= route_piece(alltoall);
        moved |= send_piece(alltoall);
    }
    return receive_entries(alltoall) && state->pieces_sent == state->pieces &&
           !alltoall->is_caller_filling;
}

static bool create_slot(struct slot *slot, int places)
{
    slot->ends = calloc(places + 1, sizeof *slot->ends);
    slot->gathered = calloc(places, sizeof *slot->gathered);
    slot->cursors = calloc(places, sizeof *slot->cursors);
    return slot->ends && slot->gathered && slot->cursors;
}

static int create(sinew_comm *comm)
{
    static const struct router_ops ops = {rank_at, measure, write_slot, arrive, NULL};
    const struct placement *placement = &comm->collectives->placement;
    struct workspace *workspace = workspace_of(comm);
    const struct choice *choice = &workspace->choice;
    /* A rank holds at most this many entries at each of ten places on their way. */
    size_t entries = (size_t)placement->host_count * 2 * placement->largest_size;
    workspace->relay_max = comm->context->settings.scratch_limit / 10 / entries;

    struct parlinna *state = workspace->parlinna = calloc(1, sizeof *state);
    if (!state) return fail_memory("a communicator");
    state->next_to_fill = UINT64_MAX;
    state->pieces = (int)min_size(choice->pieces, placement->host_count);
    state->batch = (int)min_size(choice->batch, comm->size);
    state->awaited = calloc(state->batch, sizeof *state->awaited);
    if (!state->awaited || !create_slot(&state->slots[0], placement->local_size) ||
        !create_slot(&state->slots[1], placement->local_size))
        return fail_memory("a communicator");
    struct ring_shape ring = {.size = placement->local_size,
                              .place = placement->local_rank,
                              .stride = 1,
                              .slots = placement->local_size,
                              .radix = choice->radix ? choice->radix : placement->local_size,
                              .batch = placement->local_size};
    int result = router_init(&state->router, &ops, ring, CHANNEL_ROUTER);
    if (result != SINEW_OK || choice->name != ALGORITHM_ASYNC) return result;
    return service_hold_near_network(comm->context);
}

static void destroy(sinew_comm *comm)
{
    struct parlinna *state = workspace_of(comm)->parlinna;
    if (!state) return;
    for (struct slot *slot = state->slots; slot < state->slots + 2; slot++) {
        for (int place = 0; slot->gathered && place < comm->collectives->placement.local_size;
             place++)
            scratch_free(&slot->gathered[place]);
        scratch_free(&slot->filled);
        scratch_free(&slot->coalesced);
        free(slot->ends);
        free(slot->gathered);
        free(slot->cursors);
    }
    router_destroy(&state->router);
    free(state->awaited);
    free(state);
}

const struct algorithm parlinna_algorithm = {create, destroy, .begin = begin, .step = step};
const struct algorithm async_algorithm = {create, destroy, .begin = begin, .step = step,
                                          .work_ahead = parlinna_fill_ahead};
