/* ParLogNa: all ranks route their entries in log steps of any radix. Bruck's algorithm is the same
 * with every slot padded to the longest, which the ranks first have to agree on. */
#include "coll/alltoall/manifest.h"
#include "coll/model.h"
#include "coll/router.h"

struct parlogna {
    struct router router;
    struct maximum longest;
    bool is_agreeing;
};

static struct alltoall *alltoall_of(const struct router *router)
{
    return (struct alltoall *)router->flight.collective;
}

static int rank_at(const struct router *router, int place)
{
    (void)router;
    return place;
}

static int rank_of_slot(const struct router *router, int slot)
{
    return ring_step(router->ring.place, slot, router->ring.size);
}

static bool goes_direct(const struct router *router, int rank)
{
    return workspace_of(router->flight.collective->comm)->correspondents[rank].goes_direct;
}

static size_t measure(struct router *router, int slot)
{
    int to = rank_of_slot(router, slot);
    return entry_bytes(alltoall_of(router)->send.bytes[to], goes_direct(router, to));
}

static void write_slot(struct router *router, int slot, char *to)
{
    int rank = rank_of_slot(router, slot);
    entry_write(to, &alltoall_of(router)->send, rank, goes_direct(router, rank));
}

static void arrive(struct router *router, int slot, const char *data, size_t bytes)
{
    struct cursor cursor = cursor_of(data, bytes);
    manifest_accept(alltoall_of(router), rank_of_slot(router, -slot), &cursor, false);
}

static void begin(struct alltoall *alltoall)
{
    const struct workspace *workspace = workspace_of(alltoall->collective.comm);
    struct parlogna *state = workspace->parlogna;
    router_begin(&state->router, &alltoall->collective);
    state->is_agreeing = workspace->choice.name == ALGORITHM_BRUCK;
    if (!state->is_agreeing) return;
    size_t longest = 0;
    for (int slot = 1; slot < state->router.ring.slots; slot++)
        longest = max_size(longest, measure(&state->router, slot));
    maximum_begin(&state->longest, &alltoall->collective, longest);
}

static bool step(struct alltoall *alltoall)
{
    const struct workspace *workspace = workspace_of(alltoall->collective.comm);
    struct parlogna *state = workspace->parlogna;
    if (state->is_agreeing) {
        if (!maximum_step(&state->longest)) return false;
        state->is_agreeing = false;
        state->router.padding = min_size(state->longest.value, workspace->relay_max + VARINT_MAX);
        state->router.flight.has_failed = state->longest.flight.has_failed;
    }
    return router_step(&state->router);
}

static int create(sinew_comm *comm)
{
    static const struct router_ops ops = {rank_at, measure, write_slot, arrive, NULL};
    struct workspace *workspace = workspace_of(comm);
    /* The slots in transit, a batch going out, one coming in, and an inbox's stash. */
    workspace->relay_max = comm->context->settings.scratch_limit / 5 / comm->size;
    workspace->parlogna = calloc(1, sizeof *workspace->parlogna);
    if (!workspace->parlogna) return fail_memory("a communicator");

    struct model model = model_of(comm->context);
    struct ring_shape ring = {.size = comm->size,
                              .place = comm->rank,
                              .stride = 1,
                              .slots = comm->size,
                              .radix = workspace->choice.radix,
                              .batch = workspace->choice.batch};
    if (!ring.radix)
        ring.radix = model_radix(&model, comm->size, TYPICAL_RELAYED_BYTES,
                                 comm->size / comm->collectives->placement.host_count);
    return router_init(&workspace->parlogna->router, &ops, ring, CHANNEL_ROUTER);
}

static void destroy(sinew_comm *comm)
{
    struct parlogna *state = workspace_of(comm)->parlogna;
    if (state) router_destroy(&state->router);
    free(state);
}

const struct algorithm parlogna_algorithm = {create, destroy, .begin = begin, .step = step};
