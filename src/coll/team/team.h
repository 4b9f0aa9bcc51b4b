/* Some of a communicator's ranks, numbered by place, among which a movement runs in messages. */
#pragma once

#include "coll/collective.h"

struct run;

struct team {
    int size;
    int place;        /* this rank's, or -1 */
    const int *ranks; /* NULL where places are ranks */
    const int *first; /* unless NULL, each place is a host, and its ranks begin here in `ranks` */
    int member;       /* then which of each host's ranks it takes, or -1 for the last */
    int root_place;   /* -1, or a place that `root` takes in any case */
    int root;
};

static inline int team_rank(const struct team *team, int place)
{
    if (place == team->root_place) return team->root;
    if (!team->first) return team->ranks ? team->ranks[place] : place;
    return team->ranks[team->first[place + (team->member < 0)] + team->member];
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

/* On each host, the rank so many places after its leader. Every host has more ranks than that. */
static inline struct team team_of_reducers(const sinew_comm *comm, int root, int reducer)
{
    const struct placement *placement = &comm->collectives->placement;
    int own = ring_step(team_leader(comm, root), reducer, placement->local_size);
    struct team team = {placement->host_count,
                        own == placement->local_rank ? placement->host : -1,
                        placement->ranks,
                        placement->first,
                        reducer,
                        .root_place = -1};
    if (root == NO_ROOT) return team;
    int host = team.root_place = placement->host_of[root];
    int place = ring_step(placement->local_rank_of[root], reducer, placement_size(placement, host));
    team.root = placement_ranks(placement, host)[place];
    return team;
}

static inline struct team team_of_leaders(const sinew_comm *comm, int root)
{
    return team_of_reducers(comm, root, 0);
}
