/* The sending end of a message. */
#pragma once

#include "core/buffer.h"
#include "core/credit.h"
#include "core/outbox.h"
#include "core/request.h"
#include "p2p/message.h"

struct send {
    sinew_request request;
    struct outgoing outgoing;
    struct completion completion;
    struct peer *peer;
    struct header header;
    struct buffer source;
    unsigned flags;  /* for an eager packet */
    unsigned holds;  /* the outbox, the provider and an open offer each hold it unfinished */
    bool is_offered; /* and the receiver may pull more */
    bool is_queued;
    bool is_retracted;
    bool is_void;  /* stands in for a send that has failed, until its offer is answered */
    enum way way;  /* of the offer */
    uint32_t comm; /* its id here; the communicator may be freed first */
    uint64_t handle;
    size_t advanced; /* bytes that went with the offer */
    struct pin *pin;
    struct pull pull; /* what is left of the latest */
};

static inline struct header send_header(const struct envelope *envelope)
{
    enum packet_kind kind = envelope->traffic == CLASS_ACTIVE ? PACKET_ACTIVE : PACKET_EAGER;
    return (struct header){route_make(kind, envelope->traffic) |
                               comm_origin(envelope->comm, envelope->rank),
                           envelope->tag, envelope->signature};
}

static inline bool send_can_be_eager(const struct peer *peer, enum traffic_class traffic,
                                     size_t bytes)
{
    if (bytes <= TINY_PAYLOAD) return credit_covers(peer, traffic, credit_cost(bytes));
    return bytes <= peer->max_payload &&
           credit_covers(peer, traffic, credit_cost(bytes) + credit_reserve(peer->context));
}

/* Above this, a provider that can send from the user's buffer saves more than a request costs. */
#define SEND_AT_ONCE_MAX (8 * KIB)

/* Tries to send with no request. False if send_start() has to. With `in_burst`, more may follow. */
static ALWAYS_INLINE bool send_at_once(const struct envelope *envelope, const void *data,
                                       size_t bytes, bool in_burst)
{
    sinew_comm *comm = envelope->comm;
    struct peer *peer = comm->context->peers[comm_member(comm, envelope->rank)];
    if (unlikely(!peer || bytes > SEND_AT_ONCE_MAX || !outbox_is_clear(peer, envelope->traffic) ||
                 envelope_is_ended(envelope) ||
                 !send_can_be_eager(peer, envelope->traffic, bytes) ||
                 (in_burst && peer->link->transport->batches)))
        return false;
    struct packet packet = {.header = send_header(envelope),
                            .payload = data,
                            .bytes = bytes,
                            .flags = in_burst ? PACKET_MORE : 0};
    if (unlikely(outbox_transmit(peer, &packet) != TRANSPORT_DONE)) return false;
    credit_spend(peer, envelope->traffic, credit_cost(bytes));
    return true;
}

/* The same for data that may be in pieces. */
bool send_buffer_at_once(const struct envelope *envelope, struct buffer *source, bool in_burst);

/* `send->request` is initialised, and may complete before this returns. Takes over `source`. */
void send_start(struct send *send, const struct envelope *envelope, struct buffer source,
                bool in_burst);

void send_cancel(struct send *send);

/* NULL if it is something else than a send. */
struct send *send_of_outgoing(struct outgoing *outgoing);

/* Whether it is still in its class's queue, with nothing sent. */
bool send_is_unannounced(const struct send *send);

packet_handler send_on_pull;
packet_handler send_on_invite;

/* Fails the offers that `peer` will now never pull. */
void sends_abandon(struct peer *peer);

/* Fails the sends that the communicator's breach ends. */
void sends_sweep(const sinew_comm *comm);
