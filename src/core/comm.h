/* A communicator: a numbering of some peers, with its own messages and collectives.
 *
 * Each member gives it an id of its own choice, and a packet bears the id that its receiver gave.
 * So threads and ranks that make communicators at the same time have nothing to compete for. */
#pragma once

#include "core/breach.h"
#include "core/peer.h"

struct sinew_comm {
    struct context *context;
    int rank;
    int size;
    peer_id *members; /* by rank; NULL where ranks are peer ids */
    uint32_t *ids;    /* by rank; NULL for the world, whose id is 0 everywhere */
    uint32_t id;      /* this process's */
    uint64_t key;     /* the same on all members */
    uint64_t splits;
    unsigned dependents; /* windows, which must be freed first */
    struct list link;

    /* The state of the layers above. */
    struct matcher *matchers; /* by class */
    struct collectives *collectives;
    struct directory *directory; /* NULL until first used */
    struct handler *handlers;    /* by id */
    uint32_t handler_count;
    struct breach breach;
};

/* Of `members`, among which is this process, or with NULL the world: all the context's peers. It
 * knows only its own id so far. */
int comm_create(struct context *context, const peer_id *members, int size, sinew_comm **created);
void comm_destroy(sinew_comm *comm);

static inline peer_id comm_member(const sinew_comm *comm, int rank)
{
    return comm->members ? comm->members[rank] : (peer_id)rank;
}

static inline bool comm_has_rank(const sinew_comm *comm, int rank)
{
    return (unsigned)rank < (unsigned)comm->size;
}

/* -1 if the peer is not a member. */
int comm_rank_of(const sinew_comm *comm, peer_id id);

/* The communicator and the source, as the route of a packet for rank `to` has them. */
static inline uint64_t comm_origin(const sinew_comm *comm, int to)
{
    return route_origin(comm->ids ? comm->ids[to] : 0, comm->rank);
}

/* The communicator that a packet from `peer` is for. NULL if this process has freed it. */
static inline sinew_comm *comm_of_route(const struct peer *peer, uint64_t route)
{
    const struct comm_table *table = &peer->context->comm_table;
    sinew_comm *comm = table->slots[route_comm(route) & table->mask];
    if (unlikely(!comm || comm->id != route_comm(route))) return NULL;
    int source = (int)route_source(route);
    return comm_has_rank(comm, source) && comm_member(comm, source) == peer->id ? comm : NULL;
}

#define fail_no_comm() fail(SINEW_ERR_ARGUMENT, "the communicator is NULL")
#define fail_rank(comm, role, rank)                                                                \
    fail(SINEW_ERR_ARGUMENT, "%s cannot be rank %d: the ranks are 0 to %d", role, rank,            \
         (comm)->size - 1)
