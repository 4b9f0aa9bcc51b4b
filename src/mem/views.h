/* Mappings of the memory that this host's peers have from sinew_alloc().
 *
 * A place is never used twice, so a view cannot go stale, and the owner frees the pages without
 * telling anyone. What is left here is address space, which goes when there is too much of it. */
#pragma once

#include "mem/ranges.h"
#include "transport/transport.h"
#include "util/list.h"

/* Names some shared bytes to a peer. */
struct locator {
    uint64_t place; /* of the block that holds them; 0 for none */
    uint64_t block_bytes;
    uint64_t offset;
};

struct view {
    struct list link; /* by last use */
    struct range place;
    struct ranges *owner;
    char *block;
    size_t block_bytes;
    unsigned users;
};

struct views {
    struct ranges by_peer; /* a set of views for each peer that has any */
    struct list by_use;
    size_t count;
    size_t bytes;
    size_t bytes_max;
};

void views_open(struct views *views, size_t bytes_max);
void views_close(struct views *views);

/* Maps `bytes` at a peer's locator, unless they are mapped already. They are then at
 * `view->block + locator->offset`. Needs no attention from the peer. NULL after a failure. */
struct view *view_acquire(struct views *views, struct link *link, peer_id peer,
                          const struct locator *locator, size_t bytes);

static inline void view_release(struct view *view)
{
    view->users--;
}
