/* What the two ends of a message share. */
#pragma once

#include "core/comm.h"
#include "util/handles.h"

/* Where a message goes to or comes from. */
struct envelope {
    sinew_comm *comm;
    enum traffic_class traffic;
    int rank;
    uint64_t tag;
    uint64_t signature; /* carried to the receiver, and not matched */
};

static inline bool envelope_is_ended(const struct envelope *envelope)
{
    return breach_ends(&envelope->comm->breach, envelope->traffic, envelope->tag);
}

/* A payload this small takes less of the receiver's memory than an offer would. */
enum { TINY_PAYLOAD = 32 };

/* How a receiver may get at an offered message, besides asking for packets. */
enum way { WAY_PACKETS, WAY_DIRECT, WAY_GET, WAY_MAPPED, WAY_STREAM };

/* A message too large to go at once is offered, and its receiver pulls what it wants of it. */
struct offer {
    uint64_t bytes;
    uint64_t send; /* the sender's handle */
    uint32_t way;
    uint32_t wants_packets; /* even if the receiver has a buffer that the sender could map */
    union {                 /* sent only for the ways that need it */
        struct locator locator;
        struct {
            struct region_key key;
            uint64_t offset;
        };
    };
};

static inline size_t offer_size(bool has_address)
{
    return has_address ? sizeof(struct offer) : offsetof(struct offer, locator);
}

/* Its header's tag is the sender's handle. */
struct pull {
    uint64_t receive; /* the receiver's handle */
    uint64_t offset;
    uint64_t bytes;
    uint16_t is_direct; /* else in packets */
    uint16_t is_last;
    uint16_t takes_advance; /* see struct advance */
    uint16_t is_retracted;  /* answers a PACKET_RETRACT: the message was never matched */
};

struct receive;

/* A context's messages in flight. */
struct p2p {
    struct pool sends;
    struct pool receives;
    struct pool tiny_arrivals;
    struct pool offer_arrivals;
    struct handles offered; /* sends */
    struct handles pulling; /* receives */
    size_t unfinished_sends;
    char *scratch; /* one packet's payload, gathered from pieces */
    struct peer_watcher watcher;
    struct area *claim; /* see struct invitation */
    uint64_t tickets;
    struct active *active; /* NULL until first used */
    peer_id losses_reported;
    /* Takes over a rendezvous with a stream at either end. `peer` is NULL for this rank itself. */
    void (*receive_streamed)(struct receive *receive, struct peer *peer, const struct offer *offer);
};

/* Before a transfer with a provider that may need its local memory registered. */
static inline bool message_pin(struct peer *peer, const void *data, size_t bytes, struct pin **pin)
{
    return !peer->link->transport->needs_local_region ||
           (*pin = memory_pin(&peer->context->memory, data, bytes));
}

/* For a peer on this host. Where ranks take turns on a core, fewer copies always win. */
static inline bool peer_prefers_packets(const struct peer *peer, size_t bytes)
{
    const struct transport_ops *ops = peer->link->transport->ops;
    return ops->prefers_packets && !peer->context->idleness.crowded &&
           ops->prefers_packets(peer->link, bytes);
}

/* Copies out a payload of a fixed size, or loses the peer that sent another. */
static inline bool message_parse(struct peer *peer, void *to, size_t expected, const void *payload,
                                 size_t bytes)
{
    if (likely(bytes == expected))
        memcpy(to, payload, expected);
    else
        peer_lose(peer, "it sent a malformed packet");
    return bytes == expected;
}

static inline bool offer_parse(struct peer *peer, struct offer *offer, const void *payload,
                               size_t bytes)
{
    *offer = (struct offer){0};
    return message_parse(peer, offer, offer_size(bytes == sizeof *offer), payload, bytes);
}
