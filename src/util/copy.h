/* Copies of users' data. */
#pragma once

#include "util/compiler.h"

#include <stdbool.h>
#include <string.h>

#define COPY_LARGE_MIN (2 * KIB)
void copy_large(void *to, const void *from, size_t bytes);

static ALWAYS_INLINE void copy_both_ends(char *to, const char *from, size_t bytes, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + bytes - width, from + bytes - width, width);
}

/* As memcpy, but with no call for a few bytes, and either pointer may be NULL for none. */
static ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t bytes)
{
    if (bytes >= COPY_LARGE_MIN)
        copy_large(to, from, bytes);
    else if (bytes > 64)
        memcpy(to, from, bytes);
    else if (bytes > 32)
        copy_both_ends(to, from, bytes, 32);
    else if (bytes > 16)
        copy_both_ends(to, from, bytes, 16);
    else if (bytes >= 8)
        copy_both_ends(to, from, bytes, 8);
    else if (bytes >= 4)
        copy_both_ends(to, from, bytes, 4);
    else if (bytes >= 2)
        copy_both_ends(to, from, bytes, 2);
    else if (bytes == 1)
        memcpy(to, from, 1);
}

/* Copies into memory that one other core reads and gives back, again and again. Between cores that
 * share no cache, taking the lines back can cost more than writing to memory and leaving the cache
 * out. No table tells which, least of all in a virtual machine, so both are timed now and then.
 * Starts zeroed. */
struct handoff {
    unsigned copies;
    unsigned nanoseconds_per_kib[2]; /* through the cache, and past it */
    bool goes_past_cache;
};

#define HANDOFF_LARGE_MIN (8 * KIB)
void handoff_copy_large(struct handoff *handoff, void *to, const void *from, size_t bytes);

/* `to` is aligned to a cache line. */
static inline void handoff_copy(struct handoff *handoff, void *to, const void *from, size_t bytes)
{
    if (bytes >= HANDOFF_LARGE_MIN)
        handoff_copy_large(handoff, to, from, bytes);
    else
        copy_bytes(to, from, bytes);
}
