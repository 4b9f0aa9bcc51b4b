/* What the parts of one-sided communication share.
 *
 * An origin reaches a target's memory by one of three paths: with loads and stores where it is
 * mapped, through a network adapter, or in packets that the target's progress carries out. */
#pragma once

#include "core/comm.h"
#include "core/request.h"
#include "p2p/rma/atomic.h"
#include "util/error.h"
#include "util/handles.h"

/* The two paths on which an operation takes time. */
enum path { PATH_NIC, PATH_PACKETS, PATH_COUNT };

/* Another process as the target of operations, or this one when they go through its adapter. */
struct remote {
    struct range id;
    struct context *context;
    struct peer *peer; /* NULL for this process */
    struct link *nic;  /* the peer's own link, unless it is on this host */
    bool owns_nic;
    struct list queue; /* operations that have more to issue, in order */
    struct list busy;  /* these two are empty unless on the lists in struct rma */
    struct list unflushed;
    uint64_t written[PATH_COUNT]; /* puts and atomics issued, */
    uint64_t flushed[PATH_COUNT]; /* and how many are known to be visible */
    unsigned questions;           /* packets that await an answer */
    unsigned loops;               /* atomics that may yet issue another compare-swap */
    struct ranges grants;         /* its grants to this process that the adapter can reach */
};

/* Registered buffers through which small transfers pass. */
struct staging {
    char *slots;
    struct region *region;
    uint64_t taken; /* a bit for each slot */
    bool has_failed;
};

struct rma {
    struct ranges remotes;
    struct list busy;
    struct list unflushed;
    struct task task; /* while any remote is busy */
    struct peer_watcher watcher;
    struct pool operations;
    struct pool flights;
    size_t unfinished;        /* operations and flights */
    struct handles questions; /* flights */
    struct staging staging;

    struct ranges exposures;
    uint64_t last_serial;
    struct pool answers;
    struct list windows;
};

COLD struct remote *remote_create(struct context *context, peer_id id);

static inline struct remote *remote_find(const struct context *context, peer_id id)
{
    struct range *found = ranges_find(&context->rma->remotes, range_at(id));
    return found ? container_of(found, struct remote, id) : NULL;
}

/* NULL only when memory is out. */
static inline struct remote *remote_get(struct context *context, peer_id id)
{
    struct remote *remote = remote_find(context, id);
    return likely(remote) ? remote : remote_create(context, id);
}

/* The network, if it can put and get. */
static inline struct transport *rma_nic(const struct context *context)
{
    struct transport *network = context->memory.cache.transport;
    return network && network->ops->put && network->ops->get && network->ops->flush ? network
                                                                                    : NULL;
}

static inline bool rma_is_on_host(const struct context *context, peer_id id)
{
    return id == context->self || peer_shares_memory(context, id);
}
