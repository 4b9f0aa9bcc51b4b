/* The life of a link, and the accounting of what is posted on it. */
#pragma once

#include "transport/ofi/fabric.h"
#include "util/addresses.h"

enum link_state { LINK_CONNECTING, LINK_UP, LINK_ENDED };

struct fabric_link {
    struct link link;
    struct fabric *fabric;
    enum link_state state;
    struct fid_ep *endpoint;
    fi_addr_t address;
    peer_id peer;
    peer_id alias;

    uint32_t stream;
    uint64_t sequence;
    struct frame *open_frame; /* holds packets that wait for others to join them */
    size_t window_used;
    size_t in_flight[DIRECTIONS];

    struct list receives; /* direct ones */
    struct list sinks;    /* stand in for cancelled receives */
    struct list writes;   /* puts, atomics and flushes, in the order posted */

    unsigned references; /* one until it is released, and one for each operation */
    bool released;       /* the layers above have no more interest in it */
    int error;           /* why it ended, as an FI_E* number */
    struct list all;
    struct list batching;
    struct list ended;

    /* Connected only. */
    uint64_t identity; /* the peer's */
    bool claimed;      /* by `connect`; until then the link only receives */
    struct dial *dial;
    struct ip_address unreached; /* where the peer could not be reached; its port is 0 otherwise */
};

static inline struct fabric_link *link_of(struct link *link)
{
    return container_of(link, struct fabric_link, link);
}

/* NULL when memory is out. */
struct fabric_link *link_create(struct fabric *fabric, peer_id peer);

/* Stops the link from taking more operations. A later `progress` winds it up. */
void link_end(struct fabric_link *link, int error);

void link_unreference(struct fabric_link *link);

/* Describes why an operation on the link failed, and returns the code for that. */
COLD int link_failure(const struct fabric_link *link, int error);

/* A link takes at most half of the slots that the others leave, so a slow peer stops no other. */
static inline bool link_has_slot(const struct fabric_link *link, enum direction direction)
{
    return link->in_flight[direction] < link->fabric->slots[direction];
}

/* TRANSPORT_DONE if the link can send now. */
static inline int link_admit(const struct fabric_link *link)
{
    if (likely(link->state == LINK_UP && link_has_slot(link, SENDING))) return TRANSPORT_DONE;
    return link->state == LINK_ENDED ? link_failure(link, link->error) : TRANSPORT_RETRY;
}

/* Takes what libfabric returned on being given `operation`, and returns the provider's answer. */
static inline int link_posted(struct fabric_link *link, struct operation *operation,
                              enum direction direction, ssize_t status)
{
    link->fabric->is_drained = false;
    if (likely(status == 0)) {
        operation->link = link;
        operation->direction = direction;
        link->references++;
        link->in_flight[direction]++;
        link->fabric->slots[direction]--;
        return TRANSPORT_POSTED;
    }
    if (status != -FI_EAGAIN) return link_failure(link, (int)-status);
    link->fabric->refused = true;
    return TRANSPORT_RETRY;
}

/* For an operation that libfabric has given back. */
static inline void operation_finish(struct operation *operation, int error, size_t bytes)
{
    struct fabric_link *link = operation->link;
    if (link) {
        link->in_flight[operation->direction]--;
        link->fabric->slots[operation->direction]++;
    }
    operation->finish(operation, error, bytes);
    if (link) link_unreference(link);
}

/* What to tell the completion of an operation that libfabric finished with `error`. */
static inline int link_result(const struct fabric_link *link, int error)
{
    if (likely(!error && !link->released)) return SINEW_OK;
    return link_failure(link, link->error ? link->error : error);
}

/* An operation from the pool, or NULL when memory is out. */
struct operation *operation_create(struct fabric *fabric, struct completion *completion,
                                   void (*finish)(struct operation *, int, size_t));

/* Like link_posted, but frees a pooled operation that was not taken, or else puts it on `list`
 * unless that is NULL. */
int operation_posted(struct fabric_link *link, struct operation *operation,
                     enum direction direction, struct list *list, ssize_t status);

void operation_free(struct operation *operation);

/* Frees a pooled operation and calls its completion. Serves as a `finish`. */
void operation_complete(struct operation *operation, int error, size_t bytes);
