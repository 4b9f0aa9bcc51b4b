/* One sinew_init(): its transports, its peers and the lock over all of it. */
#pragma once

#include "core/packet.h"
#include "mem/memory.h"
#include "util/list.h"
#include "util/lock.h"
#include "util/pool.h"

struct peer;

/* Only ever moves forward. */
enum peer_state {
    PEER_OPEN,
    PEER_CLOSING, /* finalizing: receives nothing more, but still delivers its tagged messages */
    PEER_LEFT,    /* has sent everything */
    PEER_LOST,
};

typedef void packet_handler(struct peer *peer, const struct header *header, const void *payload,
                            size_t bytes);

/* Work that progress resumes on every turn. `step` returns whether it got anywhere, and may remove
 * its own task. */
struct task {
    struct list link;
    bool (*step)(struct task *task);
};

/* Told, from progress, each time a peer's state moves on. */
struct peer_watcher {
    struct list link;
    void (*changed)(struct peer_watcher *watcher, struct peer *peer);
    void (*met)(struct peer *peer); /* unless NULL, told before a new peer gets any other packet */
    void (*aborted)(sinew_comm *comm); /* unless NULL; perhaps more than once */
};

/* A transport, and where each peer is on it. */
struct route {
    struct transport *transport; /* NULL if the job does without */
    char *addresses;
    size_t address_bytes;
    char name[TRANSPORT_NAME_MAX];
};

enum { DORMANT_SERVICE = 1, DORMANT_POLLER = 2 };

/* What waiting has learnt about the machine, and who sleeps. */
struct idleness {
    bool crowded;        /* other processes want this core */
    bool yields_in_vain; /* the scheduler does not let the host's ranks take turns that way */
    unsigned spells;
    unsigned yields;
    long switches;
    atomic_int yielders; /* these three change only under the lock */
    atomic_int sleepers;
    atomic_int dormant; /* who has armed the transports, and left */
    bool roused;
    int alarm;         /* an eventfd that ends the sleepers' sleep */
    int64_t next_doze; /* the earliest */
};

/* Finds a communicator by its id, whose low bits are its slot. */
struct comm_table {
    sinew_comm **slots;
    uint32_t mask;
    uint32_t count;
    uint32_t next_id;
};

struct context {
    struct lock lock;
    struct route shm;
    struct route network;
    struct list tasks;
    struct list callbacks;
    struct list backlogged;  /* peers with something in their outbox */
    struct list changed;     /* peers whose watchers have yet to be told */
    bool satisfied;          /* progress has finished a request that a thread waits for */
    bool stirred;            /* something in the backlog has gone out in part */
    bool waits_on_host;      /* a task has just found that it needs nothing from the network */
    bool offers_thread;      /* an unfinished request is yet to start the service thread */
    bool offers_guard;       /* service_guard() has yet to start it */
    atomic_bool has_notices; /* in the backlog, perhaps; the service thread reads it unlocked */
    atomic_uint turns;       /* the service thread reads it without the lock */
    struct lookout *lookout; /* NULL but during lookout_keep() */
    int64_t next_attendance;
    struct idleness idleness;
    struct service *service;
    struct list seats;              /* at pollers */
    struct list queued;             /* the unfinished operations that queues hold */
    _Atomic(void *) holding_thread; /* see coll/hold.h; read without the lock */
    void *calling_thread;           /* the one that is running callbacks, if any */

    enum peer_state state; /* what the peers are told of this process */
    peer_id self;
    peer_id peer_count;
    peer_id lost_count;
    struct peer **peers; /* each NULL until first used */
    int crowding;        /* the most ranks that any machine has for each processor, rounded up */
    int *host_of;        /* by peer; hosts are numbered from 0 */
    bool *was_missed;    /* by peer: news of it came when there was no memory to create it */
    struct comm_table comm_table;
    struct list comms;
    struct list watchers;
    packet_handler *handlers[PACKET_KINDS];

    size_t first_credit; /* what each peer starts with, in each class */
    size_t spare_credit; /* the rest of the budget, for peers that ask */
    int starved;         /* windows that could not be widened */

    struct pool requests;
    struct pool notices;  /* control packets that could not go at once */
    struct list failures; /* the texts of failed requests */

    struct memory memory;

    /* The state of the layers above. */
    struct p2p *p2p;
    struct rma *rma;
    struct statistics *statistics; /* NULL while they and the trace are off */
    struct trace *trace;           /* NULL while it is off */
    struct streams *streams;
    struct user_op *ops;
    uint32_t op_count;
    struct list leases;
    struct list introductions;
    struct censuses *censuses;
    struct parting *parting;
    struct vigil *vigil;

    struct settings settings;
    struct boot *boot;
};

int context_create(const struct settings *settings, peer_id self, peer_id peer_count,
                   struct context **created);

/* Closes the transports, so that nothing touches users' buffers any more. */
void context_disconnect(struct context *context);
void context_destroy(struct context *context);

COLD void context_rouse(struct context *context);

/* Without the lock it is only a hint. */
static inline bool context_has_sleepers(const struct context *context)
{
    return atomic_load_explicit(&context->idleness.sleepers, memory_order_relaxed) |
           atomic_load_explicit(&context->idleness.dormant, memory_order_relaxed);
}

/* A call may have finished a sleeper's operation, or left it work to do. */
static inline void context_rouse_any(struct context *context)
{
    if (unlikely(context_has_sleepers(context))) context_rouse(context);
}

/* Bracket every call of the API. */
static inline void context_enter(struct context *context)
{
    lock_acquire(&context->lock);
}

static inline void context_leave(struct context *context)
{
    context_rouse_any(context);
    lock_release(&context->lock);
}
