/* Objects of one size, recycled so that the fast path never allocates. Not locked. */
#pragma once

#include "util/compiler.h"

struct pool_item {
    struct pool_item *next;
};

struct pool {
    size_t item_bytes;
    struct pool_item *free;
    struct pool_item *slabs;
};

void pool_init(struct pool *pool, size_t item_bytes);

/* Frees every item, in use or not. */
void pool_destroy(struct pool *pool);

COLD void pool_grow(struct pool *pool);

/* Uninitialised, or NULL when memory is out. */
static inline void *pool_get(struct pool *pool)
{
    if (unlikely(!pool->free)) pool_grow(pool);
    struct pool_item *item = pool->free;
    if (likely(item)) pool->free = item->next;
    return item;
}

static inline void pool_put(struct pool *pool, void *object)
{
    struct pool_item *item = object;
    item->next = pool->free;
    pool->free = item;
}
