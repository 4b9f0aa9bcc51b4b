/* What the parts of the bundled all-to-all share, and how it lays out an arena. */
#pragma once

#include "coll/alltoall/state.h"

/* A rank's half of its arena holds a report, the sections and then the bundles. */
struct report {
    _Alignas(CACHE_LINE) atomic_uint is_final; /* its bundles are all there; stored last */
    uint32_t has_direct_block;
    int32_t failed_rank; /* -1, or where a failure began that cost it a bundle */
    size_t budget;       /* which its layout follows from */
};

/* Sections and bundles each begin with one of these for each distance round the ring of hosts, and
 * sections for each part there. */
struct extent {
    uint32_t offset;
    uint32_t bytes;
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

static inline struct bundled *state_of(const struct collective *collective)
{
    return workspace_of(collective->comm)->bundled;
}

static inline struct cursor extent_of(const void *table, int index)
{
    const struct extent *extent = (const struct extent *)table + index;
    return cursor_of((const char *)table + extent->offset, extent->bytes);
}

static inline struct cursor section_of(const struct bundled *state, int place, int distance,
                                       int part)
{
    return extent_of(state->reports[place] + 1, distance * state->parts + part);
}

static inline size_t index_bytes(int receivers)
{
    return receivers * sizeof(uint32_t);
}

static inline size_t room_for_bundle(const struct collective *collective, int sections)
{
    size_t bytes = index_bytes(placement_of(collective)->local_size);
    return round_up(bytes + sections * state_of(collective)->budget, CACHE_LINE);
}

static inline struct extent own_bundle(const struct collective *collective)
{
    size_t table = placement_of(collective)->host_count * sizeof(struct extent);
    return (struct extent){round_up(table, CACHE_LINE),
                           room_for_bundle(collective, state_of(collective)->parts)};
}
