/* Another process, from its first use to its end. */
#pragma once

#include "core/context.h"

/* An outbox has one queue for each class, and these. Control packets never wait behind others. */
enum { QUEUE_CONTROL = CLASS_COUNT, QUEUE_BULK, QUEUE_COUNT };

struct credit {
    size_t available; /* what may still be sent to the peer */
    size_t owed;      /* what its messages have freed here since it was last told */
    size_t window;    /* the most that it may hold here */
    size_t allowed;   /* the most that this rank may hold there */
    size_t granted;   /* in all, to it and */
    size_t received;  /* by it: the difference between two ranks' counts is on its way */
    bool is_closed;   /* it will send nothing more */
    bool recalled;
    bool asked;
    bool refused; /* the last answer was that nothing had been freed */
    bool starved; /* the peer was told so, and will not ask again */
};

/* A sender may follow an offer with its first piece, to fill the time that the pull takes. That
 * serves a receive which has matched by then, and is otherwise dropped and sent again. */
struct advance {
    enum { ADVANCE_NONE, ADVANCE_POSSIBLE, ADVANCE_WANTED } state;
    uint64_t send;    /* the handle in the peer's latest offer, */
    uint64_t receive; /* and that of the receive which wants it */
};

struct peer {
    struct context *context;
    struct link *link; /* NULL if it could not be made, or once the peer is lost over a network */
    size_t max_payload;
    peer_id id;
    enum peer_state state;
    struct credit credit[CLASS_COUNT];
    struct list queues[QUEUE_COUNT];
    struct advance advance;
    struct list backlogged; /* these two are empty unless on the context's list */
    struct list changed;
    char *why_lost;
    /* Nothing more comes from it, and it touches no memory here. A peer on this host may be lost
     * while it still runs, and is then gone only once it has heard so. */
    bool is_gone;
    bool is_loss_reported; /* by sinew_progress() */
    sinew_traffic traffic; /* only its counts */
};

void peers_open(struct context *context);

int route_connect(struct context *context, struct route *route, peer_id id, struct link **link);

COLD struct peer *peer_create(struct context *context, peer_id id);

/* Connects on first use. NULL only when memory is out. */
static inline struct peer *peer_get(struct context *context, peer_id id)
{
    struct peer *peer = context->peers[id];
    return likely(peer) ? peer : peer_create(context, id);
}

static inline bool peer_shares_memory(const struct context *context, peer_id id)
{
    return context->shm.transport && context->host_of[id] == context->host_of[context->self];
}

void peer_disconnect(struct peer *peer);
void peer_free(struct peer *peer);

/* Safe anywhere: what depends on the peer fails later, from progress. */
COLD void peer_lose(struct peer *peer, const char *why);

/* The same on the word of another, with no attempt to connect. */
COLD void peer_presume_lost(struct context *context, peer_id id, const char *why);

/* The error for an operation that needs a peer which is no longer open. */
COLD void peer_describe_absence(const struct peer *peer);
#define fail_peer(peer) (peer_describe_absence(peer), SINEW_ERR_PEER)

/* Moves this process's state on, and tells every peer in use. */
void peers_announce(struct context *context, enum peer_state state);

/* Tells the watchers of the peers that have changed. */
COLD void peers_report_changes(struct context *context);

/* What the context's transports are opened with. */
extern const struct transport_upcalls peer_upcalls;
