/* The shared memory through which a communicator's ranks on one host run collectives. Each rank
 * brings one tray of each of its lanes, an annex for the bulletin, and an arena for bundles. */
#pragma once

#include "coll/collective.h"
#include "coll/host/lane.h"

enum board_state { BOARD_NEW, BOARD_SETTING_UP, BOARD_READY, BOARD_ABSENT, BOARD_BROKEN };

/* Where a rank's part lies in its segment. */
struct board_part {
    uint64_t cells; /* 0 if it has no room; the annex follows them */
    uint64_t slots;
    uint64_t slot_bytes;
};

struct board {
    enum board_state state;
    uint32_t exchanges; /* begun so far */
    struct transport *shm;
    struct lease *lease;
    size_t annex_bytes;
    size_t annex_zeroed; /* how many of those start as zeros */
    char *arena;
    size_t arena_offset; /* in this rank's segment; 0 if it has no neighbours to share with */
    size_t half_bytes;
    struct flight setup;
    struct board_part own_part;
    struct board_part *parts; /* by lane */
    struct peer *broken_by;
    int lane_count;
    int open_count;
    struct lane **open;  /* those that have yet to finish the exchange under way */
    struct lane lanes[]; /* for the local ranks after this one, round the ring */
};

#define board_for_each(item, board)                                                                \
    for (__typeof__ (&(board)->lanes[0])(item) = (board)->lanes;                                   \
         (item) < (board)->lanes + (board)->lane_count; (item)++)

int board_create(sinew_comm *comm);
void board_detach(sinew_comm *comm); /* lets go of the shared memory */
void board_destroy(sinew_comm *comm);

/* The half of the arena that the next exchange may describe. A rank that has finished one knows
 * that all have begun it, so none is reading that half, and what is put there lasts for its readers
 * until they begin another. NULL if that is in doubt. */
static inline char *board_next_half(const struct board *board)
{
    if (unlikely(board->state == BOARD_BROKEN)) return NULL;
    return board->arena + (board->exchanges + 1) % 2 * board->half_bytes;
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

/* False until board_joins_all() can be asked. */
static inline bool board_settle_one_host(struct collective *collective)
{
    return collective->comm->collectives->placement.host_count > 1 || board_prepare(collective);
}

/* Whether there is a lane to every other rank. Lane i then leads i + 1 ranks on. */
static inline bool board_joins_all(const sinew_comm *comm)
{
    return comm->collectives->placement.host_count == 1 &&
           comm->collectives->board->state != BOARD_ABSENT;
}
