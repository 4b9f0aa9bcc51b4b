/* What the parts of an all-to-all share.
 *
 * An algorithm relays a manifest: an entry from each rank to each, with the block's size and, if it
 * is small, the block. The other blocks go direct, as messages or through the host's board. So all
 * algorithms serve receivers that do not know the sizes, and none relays more than its limit. */
#pragma once

#include "coll/alltoall/choice.h"
#include "coll/blocks.h"
#include "coll/host/exchange.h"
#include "coll/maximum.h"
#include "coll/varint.h"

#include <stdlib.h>

struct alltoall;

/* No rank knows the others' sizes, so a radix is chosen for blocks of this one. */
enum { TYPICAL_RELAYED_BYTES = 64 };

struct algorithm {
    /* Makes the algorithm's state for a communicator, and sets the workspace's `relay_max`. */
    int (*create)(sinew_comm *comm);
    void (*destroy)(sinew_comm *comm);
    /* May be NULL. Runs before `begin`, until it returns true. It may change the algorithm. */
    bool (*prepare)(struct alltoall *alltoall);
    /* Blocks above `relay_max` are marked as going direct, and it may mark more. */
    void (*begin)(struct alltoall *alltoall);
    /* Hands the entries to manifest_accept(). True when there will be no more. */
    bool (*step)(struct alltoall *alltoall);
    /* May be NULL. Work for the posting thread, once the collective is queued. */
    void (*work_ahead)(struct alltoall *alltoall, bool may_wait);
};

extern const struct algorithm linear_algorithm, parlogna_algorithm, parlinna_algorithm,
    async_algorithm, bundled_algorithm;

/* What the running all-to-all knows of one rank. */
struct correspondent {
    size_t bytes;     /* of its block, once heard */
    const char *held; /* that block, while it waits for a place */
    bool is_heard;
    bool comes_direct;
    bool is_expected; /* its direct block has a receive */
    bool goes_direct; /* this rank's block for it */
};

/* A communicator's. */
struct workspace {
    struct choice choice;
    const struct algorithm *algorithm;
    size_t relay_max;
    bool has_board; /* the host's direct blocks go through it */
    size_t *arrays; /* four by rank, for the running call */
    struct correspondent *correspondents;

    struct parlogna *parlogna;
    struct parlinna *parlinna;
    struct bundled *bundled;
};

struct alltoall {
    struct collective collective;
    struct blocks send;
    struct blocks receive; /* with an inbox, only once the manifest is complete */
    sinew_inbox *inbox;
    unsigned *runs;            /* NULL, or a plan's count of those unfinished */
    struct in_place *in_place; /* these two: see in_place.c */
    void *input_copy;

    bool (*stage)(struct alltoall *alltoall); /* true when the exchange is over */
    struct host_exchange host;
    struct flight direct;
    int next_send; /* distances round the ring of ranks */
    int next_receive;
    bool has_manifest;
    bool uses_board;   /* some rank of the host has a direct block for another */
    void *stash;       /* copies of held blocks, in a chain */
    int pieces_filled; /* these two are ParLinNa's */
    bool is_caller_filling;
};

static inline struct workspace *workspace_of(const sinew_comm *comm)
{
    return comm->collectives->alltoall;
}

static inline const struct placement *placement_of(const struct collective *collective)
{
    return &collective->comm->collectives->placement;
}

static inline struct board *board_of(const struct collective *collective)
{
    return collective->comm->collectives->board;
}

static inline int host_at(const struct placement *placement, int distance)
{
    return ring_step(placement->host, distance, placement->host_count);
}

/* ---- Entries: the size times two, plus one if the block goes direct; then the block if not ----
 */

struct entry {
    size_t bytes;
    bool is_direct;
    const char *data;
};

static inline size_t entry_bytes(size_t bytes, bool is_direct)
{
    return varint_bytes(2 * bytes + is_direct) + (is_direct ? 0 : bytes);
}

/* Returns where it ends. */
static inline char *entry_write(char *to, const struct blocks *blocks, int rank, bool is_direct)
{
    struct buffer block;
    blocks_get(blocks, rank, &block);
    to = varint_write(to, 2 * block.bytes + is_direct);
    if (is_direct) return to;
    buffer_read(&block, 0, to, block.bytes);
    return to + block.bytes;
}

static inline bool entry_read(struct cursor *cursor, struct entry *entry)
{
    uint64_t code = 0;
    if (unlikely(!varint_read(cursor, &code))) return false;
    *entry = (struct entry){code / 2, code % 2, NULL};
    return entry->is_direct || cursor_take(cursor, entry->bytes, &entry->data);
}

/* Copies the next entry as it is, and returns where it ends. A malformed one is left out, which its
 * receiver notices. */
static inline char *entry_forward(char *to, struct cursor *cursor)
{
    const char *start = cursor->at;
    struct entry entry;
    if (unlikely(!entry_read(cursor, &entry))) return to;
    copy_bytes(to, start, cursor->at - start);
    return to + (cursor->at - start);
}
