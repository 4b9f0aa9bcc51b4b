/* What a provider offers to the layers above it.
 *
 * A provider moves packets between peers, reliably and in order, and whatever else its hardware
 * does natively. Matching, credits, the backlog, the choice of protocol and the emulation of what
 * it lacks all live above. Every call is made under the context's lock, and none may wait for a
 * peer. Upcalls come only from `progress` and `attend`; they may send, but never call those two. */
#pragma once

#include "util/settings.h"

#include <sinew.h>
#include <stdatomic.h>
#include <stdbool.h>

enum {
    TRANSPORT_NAME_MAX = 48,
    TRANSPORT_ADDRESS_MAX = 512,
    TRANSPORT_PAYLOAD_MIN = 1024, /* every provider's packets carry at least this much */
    TRANSPORT_KEY_BYTES = 48,
    TRANSPORT_MULTICAST_MAX = 960, /* a multicast packet's payload */
};

/* How a provider answers, unless with an error code. An error from `send` is the peer's end. */
enum {
    TRANSPORT_DONE = 0,   /* the buffer is free again; no completion follows */
    TRANSPORT_POSTED = 1, /* the completion follows, exactly once */
    TRANSPORT_RETRY = 2,  /* nothing happened; call progress and try again */
};

/* A context's own number for a process that it can talk to. */
typedef uint32_t peer_id;

/* Means nothing to providers, which carry it with every packet. */
struct header {
    uint64_t route;
    uint64_t tag;
    uint64_t value;
};

/* Called once nothing can touch the operation's buffers. sinew_last_error() explains a failure. */
struct completion {
    void (*done)(struct completion *completion, int result);
};

enum packet_flags {
    /* Others may follow at once. With a completion, the packet may be held until the next
     * `progress`, to share a transmission with them. */
    PACKET_MORE = 1,
    /* Any leading part of the payload will do, and `send` lowers `bytes` to what it took. Only
     * such a packet may exceed `max_payload`. */
    PACKET_DIVISIBLE = 2,
};

struct packet {
    struct header header;
    const void *payload;
    size_t bytes;
    unsigned flags;
    struct completion *completion; /* NULL: never posted, so the provider copies the payload */
};

/* The way to one peer. Providers extend it. */
struct link {
    struct transport *transport;
    peer_id peer; /* set and used above the provider */
};

/* ---- Optional: direct transfers and one-sided operations ------------------------------------- */

enum region_access { ACCESS_REMOTE_READ = 1, ACCESS_REMOTE_WRITE = 2, ACCESS_REMOTE_ATOMIC = 4 };

/* All that a peer needs to address a region by offset. Travels as plain bytes. */
struct region_key {
    unsigned char bytes[TRANSPORT_KEY_BYTES];
};

/* Registered memory. Providers extend it. */
struct region {
    void *base;
    size_t bytes;
    struct region_key key;
};

/* At most `max_transfer` bytes. The struct itself is not needed after the call. */
struct transfer {
    void *local;
    size_t bytes;
    struct region *region;         /* holds `local`; may be NULL unless `needs_local_region` */
    const struct region_key *key;  /* put and get: the remote region, */
    uint64_t offset;               /* and the place in it */
    uint64_t match;                /* direct: pairs a send with its receive; below 2^48 */
    struct completion *completion; /* never NULL */
};

enum atomic_op {
    ATOMIC_ADD,
    ATOMIC_SWAP,
    ATOMIC_COMPARE_SWAP,
    ATOMIC_MIN,
    ATOMIC_MAX,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
};

/* On one aligned word of a 32- or 64-bit type. Values occupy the first bytes of their fields. */
struct atomic {
    enum atomic_op op;
    sinew_type type;
    uint64_t operand;
    uint64_t expected; /* for compare-swap */
    void *previous;    /* gets the old value, unless NULL; any memory */
    const struct region_key *key;
    uint64_t offset;
    struct completion *completion; /* never NULL */
};

/* ---- The provider ---------------------------------------------------------------------------- */

struct transport_upcalls {
    /* Lends a packet for the length of the call. `from` has proved the secret but may have no link
     * yet, and may be out of range. False asks `progress` to return soon: a waiter is satisfied. */
    bool (*deliver)(void *owner, peer_id from, const struct header *header, const void *payload,
                    size_t bytes);
    /* Nothing more comes from this peer or reaches it. What was posted for it still completes. */
    void (*lost)(void *owner, peer_id peer, const char *why);
};

struct transport_params {
    const char *name;                /* as in SINEW_TRANSPORTS: "rc", "tcp", "ofi:udp" */
    const struct settings *settings; /* outlives the transport */
    struct transport_upcalls up;
    void *owner;
    uint64_t secret; /* the job's; whatever arrives without it is dropped */
    int job_size;    /* these three size queues and share out devices */
    int host_size;
    int host_rank;
};

struct link_params {
    peer_id peer;        /* the peer's number here */
    peer_id alias;       /* this process's number at the peer */
    const void *address; /* the peer's `transport.address`, perhaps padded with zeros */
    size_t address_bytes;
};

struct multicast_group;

/* Is lent a group's packets, from `progress`. It may not call the provider. */
struct multicast_listener {
    void (*hear)(struct multicast_listener *listener, const struct header *header,
                 const void *payload, size_t bytes);
};

struct transport_ops {
    /* Abandons whatever is posted, without completions. Links and regions have gone already. */
    void (*close)(struct transport *transport);

    /* Makes a link. It may be begun by either side or both, and `send` answers RETRY until it
     * stands. A process may link to itself. */
    int (*connect)(struct transport *transport, const struct link_params *params,
                   struct link **link);
    /* Frees the link. What is posted on it fails in a later `progress`, unless `close` is first. */
    void (*disconnect)(struct link *link);

    int (*send)(struct link *link, struct packet *packet);

    /* Delivers packets and completions, and returns how many things happened. */
    int (*progress)(struct transport *transport);

    /* ---- Everything below may be NULL. ---- */

    /* Chores too slow for `progress`, such as accepting peers and noticing their end. Called after
     * each sleep and every few milliseconds of waiting. Returns how many things happened. */
    int (*attend)(struct transport *transport);

    /* Makes `descriptor` turn readable at the next event. False if `progress` has work already. */
    bool (*arm)(struct transport *transport);

    /* Moves data between users' buffers without a copy. The receive is posted first, and the two
     * agree on `bytes`. `cancel_receive` makes it complete soon, with or without its data. */
    int (*receive_direct)(struct link *link, const struct transfer *transfer);
    int (*send_direct)(struct link *link, const struct transfer *transfer);
    void (*cancel_receive)(struct link *link, struct completion *completion);

    /* Local access is always granted. SINEW_ERR_MEMORY means that a limit on registered memory was
     * reached, so that deregistering something else may help. */
    int (*register_region)(struct transport *transport, void *base, size_t bytes, unsigned access,
                           struct region **region);
    void (*deregister_region)(struct transport *transport, struct region *region);

    /* Unordered, among themselves and against packets. A complete put has freed its buffer; a
     * complete flush has made all earlier puts and atomics on the link visible at the peer. */
    int (*put)(struct link *link, const struct transfer *transfer);
    int (*get)(struct link *link, const struct transfer *transfer);
    int (*flush)(struct link *link, struct completion *completion);
    int (*atomic)(struct link *link, const struct atomic *atomic);
    bool (*has_atomic)(struct transport *transport, enum atomic_op op, sinew_type type);

    /* Multicast. A packet is copied, and reaches the group's listeners, the sender's too: perhaps
     * never, twice or out of order. A member that only sends has a NULL `listener`. Joining may
     * wait for the fabric's manager, and may fail on some members only. Groups are left before
     * `close`. */
    int (*join)(struct transport *transport, uint64_t name, struct multicast_listener *listener,
                struct multicast_group **group);
    void (*leave)(struct multicast_group *group);
    void (*multicast)(struct multicast_group *group, const struct header *header,
                      const void *payload, size_t bytes);

    /* Shared memory, for peers that can map it. `share` backs `bytes` more of this process's
     * segment with zeroed memory, for as long as the transport lives. `map` gives the start of the
     * peer's segment, or NULL until the link stands. `wake` ends the peer's sleep, if any, after a
     * write that it may be waiting for. */
    int (*share)(struct transport *transport, size_t bytes, size_t *offset);
    char *(*map)(struct link *link);
    void (*wake)(struct link *link);
    void (*wake_all)(struct transport *transport);
    /* A cheap sleep that only a wake or a packet ends. The first is false if there is work; the
     * caller then checks what it waits for, and calls the second without the lock. */
    bool (*prepare_to_doze)(struct transport *transport);
    void (*doze)(struct transport *transport, int64_t nanoseconds);
    /* Whether `bytes` that the peer could map had better go in packets, as between cores that share
     * no cache. The provider learns that from packets, so now and then it says yes to find out. */
    bool (*prefers_packets)(struct link *link, size_t bytes);

    /* With `share`: zeroed blocks of any size, mapped one by one. A block's `place` is never 0 and
     * never used again. The caller unmaps; freeing takes the pages from every mapping. */
    int (*allocate_block)(struct transport *transport, size_t bytes, uint64_t *place, void **data);
    void (*free_block)(struct transport *transport, uint64_t place, size_t bytes);
    int (*map_block)(struct link *link, uint64_t place, size_t bytes, void **data);
    /* The file in which the places of this process's own blocks are offsets. */
    int (*block_file)(struct transport *transport);
};

/* An open provider. Providers extend it. */
struct transport {
    const struct transport_ops *ops;
    int descriptor;          /* to sleep on after `arm`, or -1 */
    size_t max_payload;      /* of one packet; larger messages go by rendezvous */
    size_t max_transfer;     /* of one direct transfer, put or get */
    bool needs_local_region; /* transfers take registered memory only */
    bool batches;            /* gains from PACKET_MORE */
    bool needs_attendance;   /* has timers, so `attend` must run while the application computes */
    bool defers_sends;       /* a packet that was DONE may still need `progress` to leave, */
    atomic_uint unsent;      /* but only while this is not 0; it is also read without the lock */
    /* The owner's, while it keeps no watch on `unsent`. `send` then takes the trouble to learn
     * whether the packet has left, and calls this if not. */
    void (*on_unsent)(void *owner);
    char *segment; /* with `share`: the start of this process's segment */
    size_t segment_bytes;
    const char *device; /* the system's name for its adapter; may be NULL */
    size_t address_bytes;
    unsigned char address[TRANSPORT_ADDRESS_MAX];
};

typedef void transport_visitor(const sinew_transport_info *info, void *user);

/* A family of transports. Each module exports one, named `sinew_provider`. */
struct provider {
    /* Fails with SINEW_ERR_UNSUPPORTED where this machine has no such transport. */
    int (*open)(const struct transport_params *params, struct transport **transport);
    /* Visits each device of the transport `name`, or visits once to say why there is none. */
    void (*list)(const char *name, const struct settings *settings, transport_visitor *visit,
                 void *user);
};
