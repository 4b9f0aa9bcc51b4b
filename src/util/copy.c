#include "util/copy.h"

#include "util/clock.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,prfchw")))

/* Only the start is prefetched. The processor then follows the run, and does better left alone. */
enum { PREFETCHED = 1024 };

static AVX2 void copy_by_vectors(char *to, const char *from, size_t bytes)
{
    for (size_t at = 0; at < PREFETCHED; at += CACHE_LINE) {
        __builtin_prefetch(from + at, 0);
        __builtin_prefetch(to + at, 1);
    }
    memcpy(to, from, CACHE_LINE);
    for (size_t at = CACHE_LINE - (uintptr_t)to % CACHE_LINE; at + CACHE_LINE < bytes;
         at += CACHE_LINE) {
        __m256i low = _mm256_loadu_si256((const __m256i *)(from + at));
        __m256i high = _mm256_loadu_si256((const __m256i *)(from + at) + 1);
        _mm256_store_si256((__m256i *)(to + at), low);
        _mm256_store_si256((__m256i *)(to + at) + 1, high);
    }
    memcpy(to + bytes - CACHE_LINE, from + bytes - CACHE_LINE, CACHE_LINE);
}

void copy_large(void *to, const void *from, size_t bytes)
{
    /* glibc's `rep movsb` is several times slower on Zen where the two addresses are nearly equal
     * modulo 4096, as those of large buffers from malloc() and of shared memory are. */
    if (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx2"))
        copy_by_vectors(to, from, bytes);
    else
        memcpy(to, from, bytes);
}

/* `to` is aligned to a cache line. */
static void copy_past_cache(char *to, const char *from, size_t bytes)
{
    size_t whole = bytes / CACHE_LINE * CACHE_LINE;
    for (size_t at = 0; at < whole; at += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
    memcpy(to + whole, from + whole, bytes - whole);
    /* A release store does not order these. */
    _mm_sfence();
}
#else
void copy_large(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

#define copy_past_cache memcpy
#endif

enum {
    /* Prime, so that it does not keep step with the pieces of a message. */
    COPIES_PER_TRIAL = 127,
    /* Until the costs are known, trials come more often. */
    EARLY_COPIES = 256,
    COPIES_PER_EARLY_TRIAL = 13,
    /* The reader of a copy that went past the cache has to go to memory, so it must win clearly. */
    ADVANTAGE_NEEDED = 2,
    FIRST_GUESS = 64,
};

static void copy_one_way(void *to, const void *from, size_t bytes, bool past_cache)
{
    if (past_cache)
        copy_past_cache(to, from, bytes);
    else
        copy_large(to, from, bytes);
}

/* A page fault or a lost core only ever adds time, so a rise is believed slowly. */
static void note_cost(unsigned *known, size_t cost)
{
    size_t before = *known ? *known : FIRST_GUESS;
    *known = cost < before ? (before + cost + 1) / 2
                           : before + divide_up(min_size(cost - before, before), 4);
}

void handoff_copy_large(struct handoff *handoff, void *to, const void *from, size_t bytes)
{
    unsigned copies = ++handoff->copies;
    unsigned turn =
        copies < EARLY_COPIES ? copies % COPIES_PER_EARLY_TRIAL : copies % COPIES_PER_TRIAL;
    if (turn > 1) {
        copy_one_way(to, from, bytes, handoff->goes_past_cache);
        return;
    }
    int64_t start = clock_now();
    copy_one_way(to, from, bytes, turn);
    unsigned *costs = handoff->nanoseconds_per_kib;
    note_cost(&costs[turn], (clock_now() - start) * KIB / bytes);
    if (turn) handoff->goes_past_cache = costs[0] > ADVANTAGE_NEEDED * costs[1];
}
