/* Times hits in a registration cache of 10,000 entries, in random order. No adapter takes part. */
#include "mem/cache.h"
#include "util/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ENTRIES = 10000, ROUNDS = 1 << 20 };
#define SPACING (128 * KIB)

static int register_nothing(struct transport *transport, void *base, size_t bytes, unsigned access,
                            struct region **region)
{
    (void)transport, (void)base, (void)bytes, (void)access;
    *region = NULL;
    return SINEW_OK;
}

static double time_hits(struct cache *cache, const char *memory, bool checked)
{
    uint64_t random = 1;
    int64_t start = clock_now();
    for (int round = 0; round < ROUNDS; round++) {
        random = random * UINT64_C(6364136223846793005) + 1;
        const char *data = memory + ((random >> 32) * ENTRIES >> 32) * SPACING + round % 4096;
        struct pin *pin = checked ? NULL : cache_look_up(cache, range_of(data, 16 * KIB));
        if (checked) cache_acquire(cache, data, 16 * KIB, &pin);
        if (pin) cache_release(cache, pin);
    }
    return (double)(clock_now() - start) / ROUNDS;
}

int main(void)
{
    const struct transport_ops ops = {.register_region = register_nothing};
    struct transport adapter = {.ops = &ops};
    struct cache cache;
    cache_open(&cache, &adapter, 0, 1);
    cache.limit = SIZE_MAX;
    char *memory = mmap(NULL, ENTRIES * SPACING, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return perror("mmap"), EXIT_FAILURE;
    for (size_t i = 0; i < ENTRIES; i++) {
        struct pin *pin = NULL;
        if (cache_acquire(&cache, memory + i * SPACING, SPACING / 2, &pin) != SINEW_OK)
            return fprintf(stderr, "%s\n", sinew_last_error()), EXIT_FAILURE;
        cache_release(&cache, pin);
    }
    printf("look-up %.1f ns\n", time_hits(&cache, memory, false));
    printf("look-up and the check for changes under way %.1f ns\n",
           time_hits(&cache, memory, true));
    bool all_hit = cache.counts.misses == ENTRIES && cache.counts.hits == 2 * (uint64_t)ROUNDS;
    cache_close(&cache);
    return all_hit ? EXIT_SUCCESS : EXIT_FAILURE;
}
