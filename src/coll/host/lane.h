/* The way between two ranks of a host, in an all-to-all.
 *
 * The two share a pair of trays, and take turns. In a turn each fills one tray, even with nothing,
 * and empties the other, which it fills in the next turn. So no tray needs an acknowledgement, and
 * a cache line moves once a turn: its writer has just read it. */
#pragma once

#include "core/buffer.h"
#include "core/peer.h"

enum { CELL_BYTES = 2 * CACHE_LINE, CELL_INLINE = CELL_BYTES - 16 };

/* The low bits of a stamp. */
enum {
    STAMP_GOES_ON = 1, /* the writer needs another turn */
    STAMP_LENT = 2,    /* the block stays in the writer's buffer */
    STAMP_REFUSED = 4, /* the writer could not map the block that it was lent */
    STAMP_TURN = 8,
};

struct cell {
    _Alignas(CELL_BYTES) atomic_uint stamp; /* the turn's number and flags; stored last */
    uint32_t signature;
    uint64_t bytes; /* of the whole block */
    union {
        char data[CELL_INLINE];
        struct {
            uint32_t piece;         /* the length of this turn's, */
            atomic_uint staged;     /* and how much of it is in the slot so far */
            struct locator locator; /* of a lent block */
        };
    };
};

struct tray {
    struct cell *cell;
    char *slot; /* for a piece of a block that does not fit the cell */
};

struct lane {
    struct tray in;
    struct tray out;
    uint32_t turn;
    uint32_t slot_bytes;
    struct peer *peer;
    char *segment; /* that rank's */
    int rank;
    int local_rank;

    /* The exchange under way. */
    size_t unsent;
    size_t received;
    uint32_t taken; /* of this turn's piece */
    uint8_t flags;  /* for the next stamp */
    bool goes_on;   /* either rank needs another turn */
    bool is_placed;
    bool discards;
    bool refuses_loans;
    struct buffer source;
    struct buffer sink;
    struct handoff handoff;
};

/* Has the next turn lend the source, if the reader can map it and so take it in one copy. */
void lane_offer_loan(struct lane *lane);

/* The reader then waits, until it hears why. */
void lane_recall_loan(const struct lane *lane);

/* These are the slow halves of lane_write() and lane_read(). */
void lane_stage(struct lane *lane, uint32_t stamp, size_t piece);
bool lane_borrow(struct lane *lane);

static inline void cell_publish(struct cell *cell, uint32_t stamp)
{
    /* Release: a reader that sees the stamp sees the rest of the cell, and what was staged. This
     * rank's reads of the tray came before its writes. */
    atomic_store_explicit(&cell->stamp, stamp, memory_order_release);
}

/* Begins a turn. The one after a loan shows that the block was read, or else refuses it. */
static ALWAYS_INLINE void lane_write(struct lane *lane, uint32_t signature)
{
    struct tray emptied = lane->in;
    lane->in = lane->out;
    lane->out = emptied;

    size_t piece = min_size(lane->unsent, lane->slot_bytes);
    lane->goes_on = lane->unsent > piece || lane->flags;
    uint32_t stamp = ++lane->turn * STAMP_TURN | lane->flags | lane->goes_on;
    struct cell *cell = emptied.cell;
    cell->signature = signature;
    cell->bytes = lane->source.bytes;
    if (lane->source.bytes <= CELL_INLINE) {
        buffer_read(&lane->source, 0, cell->data, piece);
        cell_publish(cell, stamp);
    } else {
        lane_stage(lane, stamp, piece);
    }
    lane->unsent -= piece;
    lane->taken = lane->flags = 0;
}

/* The other rank's stamp for this turn, or 0 if it has yet to write. */
static inline uint32_t lane_stamp(const struct lane *lane)
{
    /* Acquire: pairs with cell_publish(). */
    uint32_t stamp = atomic_load_explicit(&lane->in.cell->stamp, memory_order_acquire);
    return (stamp & -STAMP_TURN) == lane->turn * STAMP_TURN ? stamp | STAMP_TURN : 0;
}

static ALWAYS_INLINE void lane_take(struct lane *lane, const char *from, size_t bytes)
{
    if (unlikely(lane->discards)) return;
    bytes = min_size(bytes, lane->sink.bytes - lane->received);
    buffer_write(&lane->sink, lane->received, from, bytes);
    lane->received += bytes;
}

/* Takes what is there under `stamp`. True once that is all of this turn's piece. */
static ALWAYS_INLINE bool lane_read(struct lane *lane, uint32_t stamp)
{
    const struct cell *cell = lane->in.cell;
    lane->goes_on |= stamp & STAMP_GOES_ON;
    if (unlikely(stamp & STAMP_REFUSED)) {
        lane->refuses_loans = true;
        lane->unsent = lane->source.bytes;
    }
    if (unlikely(stamp & STAMP_LENT)) return lane_borrow(lane);
    if (cell->bytes <= CELL_INLINE) {
        lane_take(lane, cell->data, CELL_INLINE);
        return true;
    }
    /* Acquire: pairs with the stores in lane_stage(). */
    uint32_t staged = atomic_load_explicit(&cell->staged, memory_order_acquire);
    lane_take(lane, lane->in.slot + lane->taken, staged - lane->taken);
    lane->taken = staged;
    return staged == cell->piece;
}

/* After the last turn. The other rank is done with the cell that this one writes next, and will not
 * poll it just yet. */
static inline void lane_rest(const struct lane *lane)
{
    prefetch_to_write(lane->in.cell);
    prefetch_to_write((const char *)lane->in.cell + CACHE_LINE);
}
