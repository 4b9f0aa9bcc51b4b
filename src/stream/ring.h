/* A stream's memory. It is mapped twice in a row, so that no run of bytes ever wraps. */
#pragma once

#include "mem/memory.h"

struct stream_ring {
    char *data;
    size_t capacity;   /* a power of two */
    struct area *area; /* the same bytes as this host's peers can map them; may be NULL */
};

int ring_map(struct stream_ring *ring, struct memory *memory, size_t capacity);

/* With a NULL `memory`, the area has gone already. */
void ring_unmap(struct stream_ring *ring, struct memory *memory);

static inline char *ring_at(const struct stream_ring *ring, uint64_t position)
{
    return ring->data + (position & (ring->capacity - 1));
}

static inline size_t ring_before_wrap(const struct stream_ring *ring, uint64_t position)
{
    return ring->capacity - (position & (ring->capacity - 1));
}

/* The address by which a transfer costs least. */
static inline char *ring_for_transfer(const struct stream_ring *ring, uint64_t position,
                                      size_t bytes)
{
    if (!ring->area || bytes > ring_before_wrap(ring, position)) return ring_at(ring, position);
    return (char *)area_data(ring->area) + (position & (ring->capacity - 1));
}
