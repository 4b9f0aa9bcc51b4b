/* What a context knows of the program's memory: which parts its peers can map, and which are
 * registered. All of it needs the context's lock. */
#pragma once

#include "mem/cache.h"
#include "mem/views.h"

/* Memory from sinew_alloc() or sinew_register(). It is itself one of its pin's users. */
struct area {
    struct pin pin; /* whose region may be NULL */
    bool is_allocated;
    uint64_t place; /* where this host's peers find it, or 0 */
};

struct memory {
    struct transport *shm; /* may be NULL */
    struct ranges areas;
    size_t registered_ahead;
    struct cache cache;
    struct views views;
};

void memory_open(struct memory *memory);

/* Before any other use. Either transport may be NULL, and `limit` is the cache's. */
void memory_attach(struct memory *memory, struct transport *shm, struct transport *network,
                   size_t limit, int host_size);

/* After the links have gone, and before the transports close. Frees the areas too. */
void memory_close(struct memory *memory);

/* Zeroed, and not yet registered. */
int area_allocate(struct memory *memory, size_t bytes, struct area **allocated);

/* Does nothing where it would use up the limit on locked memory. */
void area_register_ahead(struct memory *memory, struct area *area);

/* For memory that is the program's own. */
int area_register(struct memory *memory, void *data, size_t bytes);

void area_destroy(struct memory *memory, struct area *area);

static inline void *area_data(const struct area *area)
{
    return (void *)area->pin.range.start;
}

/* The one that holds all these bytes, or NULL. */
static inline struct area *area_find(const struct memory *memory, const void *data, size_t bytes)
{
    if (!memory->areas.count) return NULL;
    struct range *range = ranges_find(&memory->areas, range_of(data, bytes));
    return range ? container_of(range, struct area, pin.range) : NULL;
}

/* Whether this host's peers can map these bytes. If so, they give `locator` to view_acquire(). */
static inline bool memory_locate(const struct memory *memory, const void *data, size_t bytes,
                                 struct locator *locator)
{
    const struct area *area = area_find(memory, data, bytes);
    if (!area || !area->place) return false;
    *locator = (struct locator){area->place, range_bytes(area->pin.range),
                                (uintptr_t)data - area->pin.range.start};
    return true;
}

static inline bool memory_registers(const struct memory *memory)
{
    return memory->cache.transport != NULL;
}

/* Registers for a transfer, unless that is done already. NULL if the bytes have to be copied. */
struct pin *memory_pin(struct memory *memory, const void *data, size_t bytes);

/* Sets `*pin`, which may be NULL already, to NULL. */
static inline void memory_unpin(struct memory *memory, struct pin **pin)
{
    if (*pin) cache_release(&memory->cache, *pin);
    *pin = NULL;
}

static inline struct region *pin_region(const struct pin *pin)
{
    return pin ? pin->region : NULL;
}

static inline uint64_t region_offset(const struct region *region, const void *data)
{
    return (uintptr_t)data - (uintptr_t)region->base;
}
