/* A sorted set of ranges. They may overlap, but none contains another, so their starts and their
 * ends are in the same order. */
#pragma once

#include "util/compiler.h"

#include <stdbool.h>

struct range {
    uint64_t start;
    uint64_t end;
};

/* Starts zeroed. */
struct ranges {
    uint64_t *starts; /* apart from the items, so that a search touches few cache lines */
    struct range **items;
    size_t count;
    size_t capacity;
};

static inline struct range range_of(const void *data, size_t bytes)
{
    return (struct range){(uintptr_t)data, (uintptr_t)data + bytes};
}

static inline size_t range_bytes(struct range range)
{
    return range.end - range.start;
}

static inline bool range_contains(struct range outer, struct range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline bool range_overlaps(struct range a, struct range b)
{
    return a.start < b.end && b.start < a.end;
}

/* Whether `bytes` from `offset` lie inside `size` bytes, whatever a user or a peer has given. */
static inline bool span_fits(uint64_t offset, uint64_t bytes, uint64_t size)
{
    return offset <= size && bytes <= size - offset;
}

void ranges_destroy(struct ranges *ranges);
int ranges_insert(struct ranges *ranges, struct range *range);
void ranges_remove(struct ranges *ranges, const struct range *range);

/* One that contains `wanted`, or NULL. */
struct range *ranges_find(const struct ranges *ranges, struct range wanted);

/* The index of the first that ends after `point`. */
size_t ranges_after(const struct ranges *ranges, uint64_t point);

/* For sets of things that have a number. */
static inline struct range range_at(uint64_t number)
{
    return (struct range){number, number + 1};
}

/* The item at `index` if it begins before `end`, else NULL. */
static inline struct range *ranges_before(const struct ranges *ranges, size_t index, uint64_t end)
{
    return index < ranges->count && ranges->starts[index] < end ? ranges->items[index] : NULL;
}
