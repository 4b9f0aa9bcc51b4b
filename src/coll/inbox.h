/* What lies behind a sinew_inbox: its memory, and the route of the exchange that filled it. */
#pragma once

#include "coll/blocks.h"
#include "coll/collective.h"
#include "util/scratch.h"

/* The blocks that this rank sent, by destination and then in the caller's order. */
struct sent_blocks {
    size_t count;
    size_t *bytes;
    size_t *offsets;
    int *to; /* NULL for one to each rank */
};

struct inbox {
    struct scratch data;
    struct scratch spare;   /* the data of the exchange before, if this one sends from it */
    struct scratch results; /* sizes, offsets and sources */
    struct scratch route;
    struct sent_blocks sent;
    bool avoids_storage;
    bool is_filling;        /* its exchange is under way */
    const sinew_comm *comm; /* of a finished exchange that succeeded, */
    uint64_t sequence;      /* and its number there */
};

static inline struct inbox *inbox_of(const sinew_inbox *inbox)
{
    return (struct inbox *)(uintptr_t)inbox->reserved[0];
}

/* Checks the inbox and makes room for the `sent_count` blocks of its route, for the caller to fill.
 * The results of the exchange before stay as they are. inbox_posted() must follow. */
int inbox_open(sinew_inbox *inbox, const void *send, size_t sent_count, bool is_sparse);

/* Ends those results, and makes room for `count` sizes and sources. */
int inbox_clear(sinew_inbox *inbox, size_t count);

static inline size_t *inbox_sizes(sinew_inbox *inbox)
{
    return (size_t *)inbox->sizes;
}

static inline int *inbox_sources(sinew_inbox *inbox)
{
    return (int *)inbox->sources;
}

/* Finds places for the `count` sizes. Without memory it fails the collective and zeroes them. */
void inbox_lay_out(sinew_inbox *inbox, struct collective *collective, size_t count);

static inline struct blocks inbox_blocks(const sinew_inbox *inbox)
{
    return (struct blocks){.base = inbox->data, .bytes = inbox->sizes, .offsets = inbox->offsets};
}

/* Takes the result of posting the exchange, and returns it. */
static inline int inbox_posted(sinew_inbox *inbox, int result)
{
    if (unlikely(result != SINEW_OK)) inbox_of(inbox)->is_filling = false;
    return result;
}

/* At the end of the exchange. One that failed leaves the inbox empty. */
void inbox_close(sinew_inbox *inbox, const struct collective *collective);
