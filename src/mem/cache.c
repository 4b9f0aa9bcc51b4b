#include "mem/cache.h"

#include "util/error.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Registering for a single transfer pays only above this. */
#define UNCACHED_MIN (256 * KIB)

enum {
    /* Each takes a place in the adapter, and inserting one moves the others. */
    ENTRIES_MAX = 16384,
    /* Merging registers everything again, so a sweep over a large buffer must not keep doing it. */
    MERGED_GROWTH_MAX = 4,
};

static struct pin *pin_of(struct range *range)
{
    return container_of(range, struct pin, range);
}

void cache_open(struct cache *cache, struct transport *transport, size_t limit, int host_size)
{
    struct rlimit memlock = {RLIM_INFINITY, RLIM_INFINITY};
    if (geteuid() != 0) getrlimit(RLIMIT_MEMLOCK, &memlock);
    if (!limit) limit = (size_t)sysconf(_SC_PHYS_PAGES) * getpagesize() / 4 / host_size;
    /* The other half is for the provider's queues, windows and the program's own mlock(). */
    *cache = (struct cache){.transport = transport,
                            .limit = min_size(limit, memlock.rlim_cur / 2),
                            .lockable = memlock.rlim_cur};
    list_init(&cache->by_use);
    list_init(&cache->uncached);
}

static void destroy(struct cache *cache, struct pin *pin)
{
    list_remove(&pin->link);
    cache_deregister(cache, pin->region);
    free(pin);
}

static void drop(struct cache *cache, struct pin *pin)
{
    ranges_remove(&cache->entries, &pin->range);
    cache->counts.bytes -= range_bytes(pin->range);
    cache->counts.entries--;
    pin->is_cached = false;
    list_remove(&pin->link);
    list_append(&cache->uncached, &pin->link);
    if (!pin->users) destroy(cache, pin);
}

void cache_close(struct cache *cache)
{
    list_for_each (item, &cache->by_use) destroy(cache, container_of(item, struct pin, link));
    list_for_each (item, &cache->uncached) destroy(cache, container_of(item, struct pin, link));
    ranges_destroy(&cache->entries);
    watch_close(&cache->watch);
}

static void evict(struct cache *cache, struct pin *pin)
{
    cache->counts.evictions++;
    drop(cache, pin);
}

/* False if every entry is in use. */
static bool evict_idle(struct cache *cache, size_t bytes)
{
    size_t freed = 0;
    list_for_each (item, &cache->by_use) {
        struct pin *pin = container_of(item, struct pin, link);
        if (pin->users) continue;
        freed += range_bytes(pin->range);
        evict(cache, pin);
        if (freed >= bytes) break;
    }
    return freed > 0;
}

int cache_register(struct cache *cache, struct range range, unsigned access, struct region **region)
{
    struct transport *transport = cache->transport;
    size_t bytes = range_bytes(range);
    int result = SINEW_OK;
    do
        result =
            transport->ops->register_region(transport, (void *)range.start, bytes, access, region);
    while (result == SINEW_ERR_MEMORY && bytes <= cache->lockable && evict_idle(cache, bytes));
    if (result != SINEW_OK) *region = NULL;
    if (result != SINEW_ERR_MEMORY || cache->lockable == RLIM_INFINITY) return result;
    return fail(result, "%s; RLIMIT_MEMLOCK (ulimit -l) is %zu KiB", sinew_last_error(),
                cache->lockable / KIB);
}

void cache_tidy(struct cache *cache)
{
    for (struct range changed; watch_next(&cache->watch, &changed);) {
        size_t index = ranges_after(&cache->entries, changed.start);
        for (struct range *entry; (entry = ranges_before(&cache->entries, index, changed.end));) {
            cache->counts.invalidations++;
            drop(cache, pin_of(entry));
        }
    }
}

struct pin *cache_look_up(struct cache *cache, struct range wanted)
{
    struct range *entry = ranges_find(&cache->entries, wanted);
    if (!entry) return NULL;
    struct pin *pin = pin_of(entry);
    pin->users++;
    list_remove(&pin->link);
    list_append(&cache->by_use, &pin->link);
    cache->counts.hits++;
    return pin;
}

static struct range merged(const struct cache *cache, struct range pages)
{
    struct range all = pages;
    const struct range *entry = NULL;
    for (size_t i = ranges_after(&cache->entries, pages.start);
         (entry = ranges_before(&cache->entries, i, pages.end)); i++)
        all = (struct range){min_size(all.start, entry->start), max_size(all.end, entry->end)};
    size_t most = min_size(MERGED_GROWTH_MAX * range_bytes(pages), cache->limit);
    return range_bytes(all) <= most ? all : pages;
}

/* Entries in use may be evicted too: they last until their release, but no longer count. */
static void make_room(struct cache *cache, struct range pages)
{
    struct range *entry = NULL;
    for (size_t i = ranges_after(&cache->entries, pages.start);
         (entry = ranges_before(&cache->entries, i, pages.end));)
        if (range_contains(pages, *entry))
            drop(cache, pin_of(entry));
        else
            i++;
    while (cache->counts.bytes + range_bytes(pages) > cache->limit ||
           cache->counts.entries == ENTRIES_MAX)
        evict(cache, list_first(&cache->by_use, struct pin, link));
}

static int add(struct cache *cache, struct range pages, bool keep, struct pin **added)
{
    struct pin *pin = malloc(sizeof *pin);
    if (!pin) return fail_memory("a registration");
    if (keep) make_room(cache, pages);
    *pin = (struct pin){.range = pages, .users = 1};
    int result = cache_register(cache, pages, ACCESS_REMOTE_READ, &pin->region);
    if (result != SINEW_OK) {
        free(pin);
        return result;
    }
    pin->is_cached = keep && ranges_insert(&cache->entries, &pin->range) == SINEW_OK;
    list_append(pin->is_cached ? &cache->by_use : &cache->uncached, &pin->link);
    cache->counts.entries += pin->is_cached;
    cache->counts.bytes += pin->is_cached ? range_bytes(pages) : 0;
    *added = pin;
    return SINEW_OK;
}

int cache_acquire(struct cache *cache, const void *data, size_t bytes, struct pin **pin)
{
    if (unlikely(!cache->has_tried_to_watch)) watch_open(&cache->watch);
    cache->has_tried_to_watch = true;
    /* Waiting for the log could take for ever: some kernels lose count after a failed mremap(). */
    bool trusted = watch_is_current(&cache->watch);
    cache_tidy(cache);
    struct range pages = range_of(data, bytes);
    if (likely(trusted && (*pin = cache_look_up(cache, pages)))) return SINEW_OK;

    cache->counts.misses++;
    size_t page = getpagesize();
    pages = (struct range){pages.start & ~(page - 1), round_up(pages.end, page)};
    /* The watch comes first, so that no change falls between the two. */
    if (trusted && range_bytes(pages) <= cache->limit && watch_add(&cache->watch, pages))
        return add(cache, merged(cache, pages), true, pin);
    if (bytes < UNCACHED_MIN) return fail(SINEW_ERR_UNSUPPORTED, "the memory cannot be cached");
    return add(cache, pages, false, pin);
}

void cache_release(struct cache *cache, struct pin *pin)
{
    if (--pin->users == 0 && !pin->is_cached) destroy(cache, pin);
}
