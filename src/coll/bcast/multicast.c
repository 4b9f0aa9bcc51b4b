#include "coll/bcast/multicast.h"

#include "coll/run.h"
#include "util/clock.h"

#include <stdlib.h>

/* Joining asks the fabric's manager. A rank joins once it would have saved as much by now. */
#define JOINING_TIME MILLISECOND

/* The collectives that the root may be ahead by, and still be heard. */
enum { DATAGRAMS_KEPT = 16 };

struct datagram {
    uint64_t sequence;
    uint64_t signature; /* 0 while there is none */
    size_t bytes;
    char data[TRANSPORT_MULTICAST_MAX];
};

struct membership {
    struct multicast_listener listener;
    struct multicast_group *group;
    uint64_t first_wanted;       /* a sequence */
    struct datagram datagrams[]; /* by sequence; none unless it is its host's first rank */
};

static const struct transport_ops *network_of(const sinew_comm *comm)
{
    return comm->context->network.transport->ops;
}

/* A header's tag is the sequence, and its value the signature. */
static void hear(struct multicast_listener *listener, const struct header *header,
                 const void *payload, size_t bytes)
{
    struct membership *membership = container_of(listener, struct membership, listener);
    struct datagram *kept = &membership->datagrams[header->tag % DATAGRAMS_KEPT];
    bool is_needed_sooner = kept->signature && kept->sequence >= membership->first_wanted &&
                            kept->sequence <= header->tag;
    if (bytes > sizeof kept->data || header->tag < membership->first_wanted || is_needed_sooner)
        return;
    kept->sequence = header->tag;
    kept->signature = header->value;
    kept->bytes = bytes;
    copy_bytes(kept->data, payload, bytes);
}

/* One that differs is left to the tree's messages, which name the difference. */
static const char *heard_data(const struct run *run, const struct membership *membership)
{
    const struct collective *collective = &run->collective;
    const struct datagram *kept = &membership->datagrams[collective->sequence % DATAGRAMS_KEPT];
    return kept->sequence == collective->sequence && kept->signature == collective->signature &&
                   kept->bytes == run->call.bytes
               ? kept->data
               : NULL;
}

static bool pass_on_first_copy(struct run *run)
{
    struct membership *membership = run->call.comm->collectives->multicast.membership;
    const char *heard = heard_data(run, membership);
    if (!heard && run->flight.receives) return false;
    copy_bytes(run->call.recv, heard ? heard : run->tree.data, run->call.bytes);
    membership->first_wanted = run->collective.sequence + 1;
    team_pass_on(run, run->call.recv);
    return true;
}

/* Communicators may share a key, but no two have the same id on the same process. */
static uint64_t group_name(const sinew_comm *comm)
{
    return hash_add(hash_add(comm->key, comm_member(comm, 0)), comm->ids ? comm->ids[0] : 0);
}

/* Any other rank leads its host only as the root, and so never listens. */
static struct membership *join(const sinew_comm *comm)
{
    bool listens = comm->collectives->placement.local_rank == 0;
    struct membership *membership =
        calloc(1, sizeof *membership + (listens ? DATAGRAMS_KEPT * sizeof(struct datagram) : 0));
    if (!membership) return NULL;
    membership->listener.hear = hear;
    if (network_of(comm)->join(comm->context->network.transport, group_name(comm),
                               listens ? &membership->listener : NULL,
                               &membership->group) == SINEW_OK)
        return membership;
    free(membership);
    return NULL;
}

/* NULL if this broadcast has only the tree. A rank tries to join just once. */
static struct membership *membership_for(const struct run *run, int hosts)
{
    const sinew_comm *comm = run->call.comm;
    struct multicast *multicast = &comm->collectives->multicast;
    if (!comm->context->settings.multicast || !network_of(comm)->join ||
        run->call.bytes > TRANSPORT_MULTICAST_MAX)
        return NULL;
    double gain = model_multicast_gain(run_model(run), hosts, run->call.bytes);
    if (multicast->time_forgone < JOINING_TIME) {
        multicast->time_forgone += gain;
        if (multicast->time_forgone >= JOINING_TIME) multicast->membership = join(comm);
    }
    return gain > 0 ? multicast->membership : NULL;
}

void multicast_broadcast(struct run *run, struct team leaders)
{
    const struct call *call = &run->call;
    struct membership *membership = membership_for(run, leaders.size);
    if (membership && leaders.place != leaders.root_place) {
        /* The parent's copy may come late and be wrong, when the buffer is being passed on. */
        char *parents_copy = run_allocate(run, call->bytes);
        if (!parents_copy) return;
        membership->first_wanted = run->collective.sequence;
        team_broadcast(run, leaders, leaders.root_place, parents_copy, call->bytes);
        run->move = pass_on_first_copy;
        return;
    }
    if (membership) {
        struct header header = {.tag = run->collective.sequence, .value = call->signature};
        membership->first_wanted = run->collective.sequence + 1;
        network_of(call->comm)->multicast(membership->group, &header, call->recv, call->bytes);
    }
    team_broadcast(run, leaders, leaders.root_place, call->recv, call->bytes);
}

void multicast_detach(sinew_comm *comm)
{
    struct membership *membership = comm->collectives->multicast.membership;
    if (!membership) return;
    network_of(comm)->leave(membership->group);
    free(membership);
    comm->collectives->multicast.membership = NULL;
}
