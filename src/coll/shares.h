/* How a reduction's elements are divided among some of each host's ranks, the reducers. The
 * elements form segments, and each segment has a share for each reducer. */
#pragma once

#include "util/compiler.h"

/* Some consecutive elements. */
struct window {
    size_t first;
    size_t count;
};

/* If there is none, an empty window where `a` begins. */
static inline struct window window_overlap(struct window a, struct window b)
{
    size_t first = max_size(a.first, b.first);
    size_t end = min_size(a.first + a.count, b.first + b.count);
    return end > first ? (struct window){first, end - first} : (struct window){a.first, 0};
}

struct shares {
    size_t total; /* of elements */
    size_t each;  /* the last shares may have fewer, or none */
    int reducers;
    uint32_t segments;
};

/* How many elements fill whole cache lines, or 1 if it would take too many. */
static inline size_t elements_in_line(size_t element_bytes)
{
    return CACHE_LINE % element_bytes ? 1 : CACHE_LINE / element_bytes;
}

/* For at least one element. It may make fewer segments. */
static inline struct shares shares_of(size_t total, size_t element_bytes, int reducers,
                                      size_t segments)
{
    size_t each = round_up(divide_up(total, segments * reducers), elements_in_line(element_bytes));
    return (struct shares){total, each, reducers, divide_up(total, each * reducers)};
}

static inline struct shares shares_undivided(size_t total)
{
    return (struct shares){total, total, 1, 1};
}

static inline struct window shares_window(const struct shares *shares, uint32_t segment,
                                          int reducer)
{
    size_t first = ((size_t)segment * shares->reducers + reducer) * shares->each;
    return window_overlap((struct window){0, shares->total}, (struct window){first, shares->each});
}

/* Where a reducer builds the results of its shares. */
struct sums {
    char *base;
    size_t stride; /* bytes from one segment's to the next's, */
    uint32_t kept; /* until after so many the room is used again */
};

static inline char *sums_of_segment(const struct sums *sums, uint32_t segment)
{
    return segment ? sums->base + segment % sums->kept * sums->stride : sums->base;
}
