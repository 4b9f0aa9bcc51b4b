/* Some of a communicator's ranks, numbered by place, among which a movement runs in messages. */
#pragma once

#include "coll/collective.h"

struct run;

struct team {
    int size;
    int place;        /* this rank's, or -1 */
    const int *ranks; /* NULL where places are ranks */
    const int *first; /* unless NULL, each place is a host, and its ranks begin here in `ranks` */
    bool takes_last;  /* of a host's ranks, rather than the first */
    int root_place;   /* -1, or a place that `root` takes in any case */
    int root;
};

static inline int team_rank(const struct team *team, int place)
{
    if (place == team->root_place) return team->root;
    if (!team->first) return team->ranks ? team->ranks[place] : place;
    return team->ranks[team->takes_last ? team->first[place + 1] - 1 : team->first[place]];
}

static inline struct team team_of_all(const sinew_comm *comm)
{
    return (struct team){comm->size, comm->rank, .root_place = -1};
}

static inline struct team team_of_host(const sinew_comm *comm)
{
    const struct placement *placement = &comm->collectives->placement;
    return (struct team){placement->local_size, placement->local_rank,
                         placement_ranks(placement, placement->host), .root_place = -1};
}

enum { NO_ROOT = -1 };

/* The place in this host of its leader: the root if it is here, and else the first. */
static inline int team_leader(const sinew_comm *comm, int root)
{
    const struct placement *placement = &comm->collectives->placement;
    return root != NO_ROOT && placement->host_of[root] == placement->host
               ? placement->local_rank_of[root]
               : 0;
}

static inline struct team team_of_leaders(const sinew_comm *comm, int root)
{
    const struct placement *placement = &comm->collectives->placement;
    return (struct team){placement->host_count,
                         team_leader(comm, root) == placement->local_rank ? placement->host : -1,
                         placement->ranks,
                         placement->first,
                         .root_place = root == NO_ROOT ? -1 : placement->host_of[root],
                         .root = root};
}
