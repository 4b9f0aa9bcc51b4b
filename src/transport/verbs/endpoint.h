/* What rc, ud and dc have in common: rails, buffers, the polling loop, timers and sleep. */
#pragma once

#include "transport/verbs/buffers.h"
#include "util/clock.h"
#include "util/list.h"
#include "util/pool.h"

#include <netinet/in.h>

/* What travels in one piece is a frame: one record or more, each padded to RECORD_ALIGNMENT. */
struct record {
    struct header header;
    peer_id from;
    uint32_t bytes; /* of the payload, which follows */
};

enum {
    RECORD_ALIGNMENT = 8,
    PAYLOAD_MAX = 8192,
    FRAME_MAX = sizeof(struct record) + PAYLOAD_MAX,
};

enum method { METHOD_RC = 1, METHOD_RC_CM, METHOD_UD, METHOD_DC };

/* What an endpoint publishes. Rails that it lacks are cut off. */
struct address {
    uint16_t method;
    uint16_t rail_count;
    struct sockaddr_in6 listener; /* librdmacm's; may hold a sockaddr_in */
    struct rail_address {
        struct port_address port;
        uint32_t qp_number; /* the datagram queue pair, or the DC target */
        uint32_t word_key;  /* a word that peers may read, to flush and to probe */
        uint64_t word;
    } rails[RAILS_MAX];
};

struct endpoint_link {
    struct link link;
    struct batch *batch; /* packets held back, or NULL */
    uint32_t turn;       /* when a packet that could have been held last went out alone */
    peer_id peer;
    peer_id alias;
    const char *why; /* it has failed, in static text; or NULL */
};

struct endpoint;

/* Sends a frame: `first`, and then `bytes` that start with its payload. Copies both. */
typedef int transmit_function(struct endpoint_link *link, const struct record *first,
                              const void *rest, size_t bytes);

/* One way to carry packets. */
struct kind {
    enum method method;
    size_t bytes; /* of its struct, which starts with the endpoint */
    const struct transport_ops *ops;
    /* The endpoint is zeroed but for its ports. `ops->close` follows, even after a failure. */
    int (*start)(struct endpoint *endpoint);
    transmit_function *transmit;
    void (*receive)(struct endpoint *endpoint, const struct ibv_wc *arrival, const char *data);
    /* From `attend`, once the alarm is due. Sets the next one. */
    void (*tick)(struct endpoint *endpoint, int64_t now);
    /* Ends a `progress` that had chores, and returns how many things happened. May be NULL. */
    int (*tidy)(struct endpoint *endpoint);
};

/* What `progress` has to do beside polling the first rail. */
enum { CHORES_DUE = 1, CHORES_WAITING = 2 /* for completions, so that one may sleep */ };

struct endpoint {
    struct transport transport;
    const struct kind *kind;
    struct transport_params params;
    unsigned chores;
    uint32_t turn; /* counts calls of `progress` */
    bool is_closing;
    int64_t alarm;
    int64_t next_health_check;
    struct send_buffers send_buffers;
    struct receives receives;
    struct sessions *sessions; /* NULL without a datagram queue pair */
    struct list groups;        /* for multicast */
    uint64_t multicast_key[2];
    struct list queues;
    struct list halted_queues;
    struct list held_batches;
    struct list sent_batches;
    struct pool batches;
    int timer;
    int rail_count;
    struct rail rails[RAILS_MAX];
    struct address address;
};

/* Takes over the ports. */
int endpoint_open(const struct kind *kind, const struct transport_params *params,
                  struct port *ports, int port_count, struct transport **transport);

/* For `start`: opens the first `rail_count` rails, with buffers on the very first. */
struct endpoint_sizes {
    int rail_count;
    size_t send_count, receive_count, buffer_bytes;
};
int endpoint_equip(struct endpoint *endpoint, struct endpoint_sizes sizes);

/* Adds a descriptor to those that end a sleep. */
int endpoint_watch(struct endpoint *endpoint, int descriptor);

/* Frees the endpoint, once its queue pairs have gone. */
void endpoint_close(struct endpoint *endpoint);

int endpoint_progress(struct transport *transport);
int endpoint_attend(struct transport *transport);
bool endpoint_arm(struct transport *transport);

/* Handles every completion that the devices have reported so far. */
void endpoint_drain(struct endpoint *endpoint);

/* Fills in a zeroed link and the peer's address, unless that is not one of this kind. */
int endpoint_link_init(struct endpoint *endpoint, const struct link_params *params,
                       struct endpoint_link *link, struct address *remote);

/* Describes a link that has failed, and returns SINEW_ERR_PEER. */
COLD int endpoint_fail_link(const struct endpoint_link *link);

/* Ends the link and tells the owner, which may free it. Only from `progress`. */
void endpoint_lose_link(struct endpoint_link *link, const char *why);

static inline struct endpoint *endpoint_of(const struct link *link)
{
    return (struct endpoint *)link->transport;
}

/* The answer when a link cannot take something now. */
static inline int link_refusal(const struct endpoint_link *link)
{
    return link->why ? endpoint_fail_link(link) : TRANSPORT_RETRY;
}

static inline void endpoint_set_alarm(struct endpoint *endpoint, int64_t time)
{
    if (time < endpoint->alarm) endpoint->alarm = time;
}

void endpoint_deliver_batch(struct endpoint *endpoint, peer_id from, const char *frame,
                            size_t bytes);

/* The frame is aligned, and whatever does not fit in it is dropped. */
static ALWAYS_INLINE void endpoint_deliver(struct endpoint *endpoint, peer_id from,
                                           const char *frame, size_t bytes)
{
    const struct record *record = (const struct record *)frame;
    if (likely(bytes >= sizeof *record && sizeof *record + record->bytes == bytes))
        endpoint->params.up.deliver(endpoint->params.owner, from, &record->header, record + 1,
                                    record->bytes);
    else
        endpoint_deliver_batch(endpoint, from, frame, bytes);
}
