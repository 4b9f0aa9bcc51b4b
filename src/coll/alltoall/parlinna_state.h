/* What the parts of ParLinNa share. */
#pragma once

#include "coll/alltoall/state.h"
#include "coll/router.h"

enum slot_state { SLOT_FREE, SLOT_FILLING, SLOT_READY, SLOT_ROUTING, SLOT_SENDING };

struct slot {
    _Atomic enum slot_state state;
    struct scratch filled; /* this rank's entries, a run for each place in the host */
    size_t *ends;
    struct scratch *gathered; /* by source's place: its entries that this rank sends on */
    struct cursor *cursors;
    struct scratch coalesced;
    struct flight flight;
};

/* Steps through the messages of one side: by distance round the hosts, by rank, by entry. */
struct walk {
    int distance;
    int place;
    int source;
};

struct parlinna {
    struct router router;
    struct slot slots[2];
    unsigned fills; /* pieces since the beginning, which pick the slots */
    unsigned routes;
    unsigned sends;
    uint64_t next_to_fill; /* the sequence number of a queued call that may start filling */

    int pieces;
    int pieces_routed; /* of the running call */
    int pieces_sent;
    struct walk out;
    struct walk in;
    struct flight incoming;
    int batch;
    int expected;
    struct awaited {
        struct parcel parcel;
        const int *sources;
        int source_count;
    } * awaited;
};

static inline struct parlinna *state_of(const struct alltoall *alltoall)
{
    return workspace_of(alltoall->collective.comm)->parlinna;
}

static inline int first_distance(const struct alltoall *alltoall, int piece)
{
    int64_t hosts = placement_of(&alltoall->collective)->host_count;
    return (int)(hosts * piece / state_of(alltoall)->pieces);
}
