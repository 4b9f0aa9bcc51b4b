/* The backlog: what waits for credit, or for room in a provider. */
#pragma once

#include "core/peer.h"

/* Something to send, in one packet or many. */
struct outgoing {
    struct list link;
    /* Sends what it can, and answers as a provider does: RETRY keeps its place in the queue. */
    int (*push)(struct outgoing *outgoing, struct peer *peer);
    /* Gets any other answer, or the peer's error, once it has left the queue. */
    void (*settle)(struct outgoing *outgoing, int answer);
};

enum { NOTICE_PAYLOAD_MAX = 128 };

void outboxes_open(struct context *context);

/* Whether a packet for `queue` may go straight to the provider. */
static inline bool outbox_is_clear(const struct peer *peer, int queue)
{
    return list_empty(&peer->queues[queue]) && peer->state == PEER_OPEN;
}

/* Loses the peer over a provider's error, and returns the error for the user. */
COLD int outbox_fail(struct peer *peer);

static inline int outbox_transmit(struct peer *peer, struct packet *packet)
{
    int answer = peer->link->transport->ops->send(peer->link, packet);
    return likely(answer >= 0) ? answer : outbox_fail(peer);
}

/* Pushes at once if nothing is ahead in the queue, so `settle` may run before this returns. */
void outbox_submit(struct peer *peer, int queue, struct outgoing *outgoing);

/* Sends a control packet, copying it if it must wait. It is dropped if the peer has gone. */
void outbox_notify(struct peer *peer, struct header header, const void *payload, size_t bytes);

/* Keeps later messages from overtaking the control packets that are waiting. */
void outbox_fence(struct peer *peer);

/* Pushes what it can, and fails what a peer will never take. Returns how many things left. */
int outboxes_flush(struct context *context);
