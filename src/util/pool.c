#include "util/pool.h"

#include <stdlib.h>

enum { ITEMS_PER_SLAB = 32 };

void pool_init(struct pool *pool, size_t item_bytes)
{
    *pool = (struct pool){.item_bytes = round_up(item_bytes, CACHE_LINE)};
}

void pool_destroy(struct pool *pool)
{
    while (pool->slabs) {
        struct pool_item *slab = pool->slabs;
        pool->slabs = slab->next;
        free(slab);
    }
    pool->free = NULL;
}

void pool_grow(struct pool *pool)
{
    struct pool_item *slab =
        aligned_alloc(CACHE_LINE, CACHE_LINE + ITEMS_PER_SLAB * pool->item_bytes);
    if (!slab) return;
    slab->next = pool->slabs;
    pool->slabs = slab;
    for (size_t i = ITEMS_PER_SLAB; i-- > 0;)
        pool_put(pool, (char *)slab + CACHE_LINE + i * pool->item_bytes);
}
