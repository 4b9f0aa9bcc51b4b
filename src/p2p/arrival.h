/* Where messages meet receives. Whichever comes first waits in its communicator's matcher. */
#pragma once

#include "p2p/pending.h"
#include "p2p/receive.h"
#include "p2p/solitude.h"

struct matcher {
    struct match_queue receives;
    struct match_queue arrivals;
    uint64_t first_wanted; /* a message with a lower tag is dropped unless a receive awaits it */
    struct solitude solitude;
};

/* A message that came before its receive. */
struct arrival {
    struct match_entry entry;
    struct peer *peer; /* NULL from this rank itself */
    uint64_t signature;
    size_t bytes;
    bool is_offer;
    _Alignas(uint64_t) char payload[]; /* the message, or its offer */
};

int matchers_create(sinew_comm *comm);

/* Fails the posted receives and drops the messages. */
void matchers_destroy(sinew_comm *comm);

static inline struct matcher *matcher_of(const struct envelope *envelope)
{
    return &envelope->comm->matchers[envelope->traffic];
}

/* For a receive that no message has matched, and that one may yet. */
static inline void arrival_await(struct receive *receive, const struct envelope *envelope)
{
    receive->request.ops = &pending_receive_ops;
    receive->comm = envelope->comm;
    match_append(&matcher_of(envelope)->receives, &receive->entry, envelope->rank, envelope->tag);
}

/* The one peer that a receive names, if all is well with it and no message is waiting. Else NULL.
 */
static ALWAYS_INLINE struct peer *arrival_quiet_source(const struct envelope *envelope)
{
    const sinew_comm *comm = envelope->comm;
    if (comm->breach.code || !list_empty(&matcher_of(envelope)->arrivals.entries)) return NULL;
    struct peer *peer = comm->context->peers[comm_member(comm, envelope->rank)];
    return peer && peer->state == PEER_OPEN ? peer : NULL;
}

/* The receive, which receive_init() has prepared, may complete before this returns. */
void arrival_expect(struct receive *receive, const struct envelope *envelope);

/* Fails a receive that arrival_expect() was given, if nothing has matched it yet. */
void arrival_withdraw(const struct envelope *envelope, int result);

/* Drops the messages with tags below the envelope's, now and from now on. */
void arrival_refuse_earlier(const struct envelope *envelope);

/* Before a communicator is freed: drops its messages, and fails its receives. */
void arrivals_refuse_all(sinew_comm *comm);

/* Drops a message, or its offer, so that its sender finishes and has its credit back. */
COLD void arrival_refuse(struct peer *peer, enum traffic_class traffic, bool is_offer,
                         const void *payload, size_t bytes);

/* SINEW_OK with the message that a receive would match, SINEW_ERR_TIMEOUT if one may yet come, or
 * the reason why none will. */
int arrival_find(const struct envelope *envelope, struct arrival **arrival);

int arrival_of_whole(const struct envelope *envelope, struct peer *peer, const void *payload,
                     size_t bytes);

/* For a streamed send to this rank itself. */
int arrival_of_own_offer(const struct envelope *envelope, const struct offer *offer);

packet_handler arrival_on_eager;
packet_handler arrival_on_offer;
packet_handler arrival_on_retract;

/* Fails the receives that `peer`, in its new state, will never match. */
void arrivals_abandon(sinew_comm *comm, int rank, struct peer *peer);

/* Drops the messages, and fails the receives, that the communicator's breach ends. */
void arrivals_sweep(sinew_comm *comm);
