#include "coll/alltoall/couriers.h"

#include "coll/alltoall/bundled_state.h"
#include "coll/router.h"

struct courier {
    struct router router;
    int number;
    int part;
    bool is_done;
};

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

bool couriers_step(struct collective *collective)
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

void couriers_begin(struct collective *collective)
{
    const struct placement *placement = placement_of(collective);
    struct bundled *state = state_of(collective);
    bool has_all = true;
    for (int place = 0; place < placement->local_size; place++) has_all &= !!state->reports[place];
    for (struct courier *courier = state->own; courier < state->own + state->own_count; courier++) {
        router_begin(&courier->router, collective);
        courier->router.flight.has_failed = !has_all;
        courier->is_done = false;
    }
    if (state->inbound) lay_out_inbound(collective);
}

int couriers_create(sinew_comm *comm, struct bundled *state, struct bundling plan)
{
    static const struct router_ops ops = {rank_at, measure, merge_sections, arrive, landing};
    const struct placement *placement = &comm->collectives->placement;
    struct workspace *workspace = workspace_of(comm);
    int others = placement->host_count - 1;
    int team_size = state->team_size = plan.team_size;
    int count = state->courier_count = plan.team_size * plan.parts;
    state->parts = plan.parts;

    state->own =
        calloc(divide_up(placement->largest_size, placement->local_size), sizeof *state->own);
    state->cursors = calloc(placement->local_size, sizeof *state->cursors);
    if (!state->own || !state->cursors) return fail_memory("a communicator");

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

void couriers_destroy(struct bundled *state)
{
    for (int i = 0; i < state->own_count; i++) router_destroy(&state->own[i].router);
    free(state->own);
    free(state->cursors);
}
