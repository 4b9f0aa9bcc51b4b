/* A communicator: a numbering of some peers, with its own messages and collectives. */
#pragma once

#include "core/peer.h"

struct sinew_comm {
    struct context *context;
    int rank;
    int size;
    uint32_t id;
    uint64_t origin;  /* the id and rank, as a packet's route has them */
    peer_id *members; /* by rank; NULL where ranks are peer ids */
    struct list link;

    /* The state of the layers above. */
    struct matcher *matchers; /* by class */
    struct collectives *collectives;
    struct handler *handlers; /* by id */
    uint32_t handler_count;
};

/* The communicator of all the context's peers. */
int comm_create_world(struct context *context, sinew_comm **created);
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

/* The communicator that a packet from `peer` is for, or NULL if its route is false. */
static inline sinew_comm *comm_of_route(const struct peer *peer, uint64_t route)
{
    list_for_each (item, &peer->context->comms) {
        sinew_comm *comm = container_of(item, sinew_comm, link);
        if (comm->id != route_comm(route)) continue;
        int source = (int)route_source(route);
        return comm_has_rank(comm, source) && comm_member(comm, source) == peer->id ? comm : NULL;
    }
    return NULL;
}

#define fail_no_comm() fail(SINEW_ERR_ARGUMENT, "the communicator is NULL")
#define fail_rank(comm, role, rank)                                                                \
    fail(SINEW_ERR_ARGUMENT, "%s cannot be rank %d: the ranks are 0 to %d", role, rank,            \
         (comm)->size - 1)
