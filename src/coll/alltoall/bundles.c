#include "coll/alltoall/bundles.h"

#include "coll/alltoall/bundled_state.h"
#include "coll/alltoall/manifest.h"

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

void bundles_write_sections(struct alltoall *alltoall, char *table)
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

void bundles_write_own(struct alltoall *alltoall)
{
    const struct placement *placement = placement_of(&alltoall->collective);
    char *inbound = state_of(&alltoall->collective)->inbound;
    *(struct extent *)inbound = own_bundle(&alltoall->collective);
    char *bundle = inbound + own_bundle(&alltoall->collective).offset;
    write_entries(alltoall, placement->host, 0, bundle + index_bytes(placement->local_size),
                  (uint32_t *)bundle);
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

void bundles_read(struct alltoall *alltoall)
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
