/* The shared memory through which a communicator's ranks on one host run collectives.
 *
 * Work goes in rounds. In each, every rank writes one cell for every other, even an empty one, and
 * reads theirs. So a rank that has finished a round knows that all have finished the round before,
 * and two sets of cells and two halves of the arena recycle with no acknowledgements. A rank writes
 * only to its own segment. */
#pragma once

#include "coll/collective.h"
#include "core/buffer.h"

enum { BOARD_CELL_BYTES = 2 * CACHE_LINE, BOARD_INLINE = BOARD_CELL_BYTES - 16 };

/* The low bits of a stamp. */
enum {
    STAMP_GOES_ON = 1, /* the writer needs another round */
    STAMP_LENT = 2,    /* `offset` is the block's address in the writer's process */
    STAMP_REFUSED = 4, /* the writer could not read the block that it was lent */
    STAMP_ROUND = 8,
};

struct board_cell {
    _Alignas(BOARD_CELL_BYTES) atomic_uint stamp; /* the round's number and flags; stored last */
    uint32_t signature;
    uint64_t bytes; /* of the whole block */
    union {
        char data[BOARD_INLINE];
        struct {
            uint64_t offset;        /* of this round's piece, in the writer's segment */
            uint32_t piece;         /* its length, */
            atomic_uint staged;     /* and how much of it is there so far */
            struct locator locator; /* of a lent block, if its reader can map it */
        };
    };
};

/* To and from one other rank of the host. */
struct lane {
    struct board_cell *out;      /* two each, by the round's parity */
    const struct board_cell *in; /* after setup */
    const char *segment;
    struct peer *peer;
    int rank;
    int local_rank;

    /* The exchange under way. */
    struct buffer source;
    size_t unsent;
    struct buffer sink;
    bool discards;
    size_t received;
    size_t taken;   /* of this round's piece */
    uint32_t flags; /* for the next stamp */
    bool refuses_loans;
    struct handoff handoff;

    uint64_t cells_offset; /* in its segment; 0 if it has no room */
};

enum board_state { BOARD_NEW, BOARD_SETTING_UP, BOARD_READY, BOARD_ABSENT, BOARD_BROKEN };

struct board {
    enum board_state state;
    uint32_t round;
    struct transport *shm;
    struct lease *lease;
    size_t annex_bytes;  /* after the cells, for the bulletin, */
    size_t annex_zeroed; /* and how many of them start as zeros */
    char *arena;
    size_t arena_offset; /* in this rank's segment; 0 if it has no neighbours to share with */
    size_t half_bytes;
    size_t round_bytes; /* what one round stages */
    struct flight setup;
    size_t lend_from; /* what this rank must send to overflow its share of the cache */
    uint64_t cells_offset;
    struct peer *broken_by;
    int lane_count;
    struct lane **unread; /* in this round */
    struct lane lanes[];  /* for the local ranks after this one, round the ring */
};

int board_create(sinew_comm *comm);
void board_detach(sinew_comm *comm); /* lets go of the shared memory */
void board_destroy(sinew_comm *comm);

/* The half of the arena that the next round may describe. Between exchanges no rank is reading it,
 * and what is put there lasts for its readers until they begin another. NULL if that is in doubt.
 */
static inline char *board_next_half(const struct board *board)
{
    if (unlikely(board->state == BOARD_BROKEN)) return NULL;
    return board->arena + (board->round + 1) % 2 * board->half_bytes;
}

/* That of a lane's rank, or with NULL this rank's. */
char *board_annex(const struct board *board, const struct lane *lane);

bool board_set_up(struct collective *collective);

/* Sets the board up on first use, with the host's other ranks: false until that is done. If one of
 * them has no room, all find it BOARD_ABSENT and use messages. */
static inline bool board_prepare(struct collective *collective)
{
    return likely(collective->comm->collectives->board->state >= BOARD_READY) ||
           board_set_up(collective);
}
