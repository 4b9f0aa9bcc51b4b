/* The registration cache. Its regions can be read by peers but never written: memory that a peer
 * may write has a region of its own. */
#pragma once

#include "mem/monitor.h"
#include "transport/transport.h"
#include "util/list.h"

/* Registered memory, which stays so while it has users. */
struct pin {
    struct range range;
    struct region *region;
    unsigned users;
    bool is_cached;   /* else it ends with its last user */
    struct list link; /* by last use if cached */
};

struct cache {
    struct transport *transport; /* NULL where nothing needs registering */
    struct ranges entries;
    struct list by_use; /* least recent first */
    struct list uncached;
    size_t limit;    /* on the bytes of the entries */
    size_t lockable; /* what the process may register in all */
    bool has_tried_to_watch;
    struct watch watch;
    sinew_registration_counts counts;
};

/* A `limit` of 0 is automatic. */
void cache_open(struct cache *cache, struct transport *transport, size_t limit, int host_size);

/* Deregisters everything, in use or not. */
void cache_close(struct cache *cache);

/* Fails with SINEW_ERR_UNSUPPORTED where a copy would cost less. */
int cache_acquire(struct cache *cache, const void *data, size_t bytes, struct pin **pin);
void cache_release(struct cache *cache, struct pin *pin);

/* The look-up inside cache_acquire(), which may be stale on its own. NULL on a miss. */
struct pin *cache_look_up(struct cache *cache, struct range wanted);

/* Lets go of memory that the program has freed. */
void cache_tidy(struct cache *cache);

/* Registers outside the cache, evicting from it if that makes room. */
int cache_register(struct cache *cache, struct range range, unsigned access,
                   struct region **region);

static inline void cache_deregister(struct cache *cache, struct region *region)
{
    if (region) cache->transport->ops->deregister_region(cache->transport, region);
}
