#include "coll/host/board.h"

#include "coll/host/lease.h"
#include "coll/messages.h"
#include "util/error.h"

#include <stdlib.h>

/* A rank's slots should stay in its cache, yet each hold enough to repay a turn. */
#define ALL_SLOTS_BYTES (512 * KIB)
#define SLOT_BYTES_WANTED (32 * KIB)
#define SLOT_BYTES_MIN ((size_t)CELL_BYTES)
#define HALF_MAX (1024 * MIB) /* offsets in it take 32 bits */

int board_create(sinew_comm *comm)
{
    const struct placement *placement = &comm->collectives->placement;
    int count = placement->local_size - 1;
    size_t each = sizeof(struct lane) + sizeof(struct lane *) + sizeof(struct board_part);
    struct board *board = calloc(1, sizeof *board + count * each);
    if (!board) return fail_memory("a communicator");
    board->state = comm->size > 1 ? BOARD_NEW : BOARD_READY;
    board->shm = comm->context->shm.transport;
    board->lane_count = count;
    board->open = (struct lane **)(board->lanes + count);
    board->parts = (struct board_part *)(board->open + count);
    for (int i = 0; i < count; i++) {
        struct lane *lane = &board->lanes[i];
        lane->local_rank = ring_step(placement->local_rank, i + 1, placement->local_size);
        lane->rank = placement_ranks(placement, placement->host)[lane->local_rank];
    }
    comm->collectives->board = board;
    return SINEW_OK;
}

void board_detach(sinew_comm *comm)
{
    struct board *board = comm->collectives->board;
    if (board->lease) lease_end(board->lease);
    for (int i = 0; i < board->lane_count; i++)
        if (board->parts[i].cells)
            lease_release(comm->context->peers[comm_member(comm, board->lanes[i].rank)],
                          board->parts[i].cells);
}

void board_destroy(sinew_comm *comm)
{
    struct board *board = comm->collectives ? comm->collectives->board : NULL;
    if (board && !board->arena_offset) free(board->arena);
    free(board);
}

static size_t cells_bytes(const struct board *board)
{
    return sizeof(struct cell) * board->lane_count;
}

char *board_annex(const struct board *board, const struct lane *lane)
{
    char *cells = lane ? lane->segment + board->parts[lane - board->lanes].cells
                       : board->shm->segment + board->own_part.cells;
    return cells + cells_bytes(board);
}

/* An odd number of cells' worth, so that the slots begin in different sets of a cache. */
static size_t choose_slot_bytes(size_t room, int count)
{
    size_t bytes = max_size(ALL_SLOTS_BYTES / count, SLOT_BYTES_WANTED);
    size_t cells = min_size(bytes / CELL_BYTES + 1, room / count / CELL_BYTES);
    return (cells - (cells && cells % 2 == 0)) * CELL_BYTES;
}

/* Without room, it leaves the board with no arena. */
static void claim_memory(struct board *board, const sinew_comm *comm)
{
    size_t room = comm->context->settings.arena_size;
    int count = board->lane_count;
    bool has_bundles = comm->collectives->placement.host_count > 1;
    size_t slot_bytes = count ? choose_slot_bytes(has_bundles ? room / 4 : room, count) : 0;
    size_t slots_bytes = count * slot_bytes;
    if (count && slot_bytes < SLOT_BYTES_MIN) return;
    if (has_bundles)
        board->half_bytes = min_size((room - slots_bytes) / 2, HALF_MAX) / CACHE_LINE * CACHE_LINE;
    if (!count) {
        board->arena = board->half_bytes ? aligned_alloc(CACHE_LINE, 2 * board->half_bytes) : NULL;
        return;
    }

    size_t head_bytes = cells_bytes(board) + board->annex_bytes;
    size_t offset = 0;
    board->lease = lease_take(comm, head_bytes + slots_bytes + 2 * board->half_bytes, &offset);
    if (!board->lease) return;
    memset(board->shm->segment + offset, 0, cells_bytes(board) + board->annex_zeroed);
    board->own_part = (struct board_part){offset, offset + head_bytes, slot_bytes};
    board->arena_offset = offset + head_bytes + slots_bytes;
    board->arena = board->shm->segment + board->arena_offset;
}

static struct tray tray_of(char *segment, const struct board_part *part, int index)
{
    return (struct tray){(struct cell *)(segment + part->cells) + index,
                         segment + part->slots + index * part->slot_bytes};
}

static bool connect_lane(struct board *board, int index, sinew_comm *comm)
{
    struct lane *lane = &board->lanes[index];
    const struct board_part *part = &board->parts[index];
    lane->peer = comm->context->peers[comm_member(comm, lane->rank)];
    if (!board->own_part.cells || !part->cells) return false;
    lane->segment = board->shm->ops->map(lane->peer->link);
    lane->in = tray_of(board->shm->segment, &board->own_part, index);
    lane->out = tray_of(lane->segment, part, board->lane_count - 1 - index);
    lane->slot_bytes = min_size(board->own_part.slot_bytes, part->slot_bytes);
    return true;
}

bool board_set_up(struct collective *collective)
{
    sinew_comm *comm = collective->comm;
    struct board *board = comm->collectives->board;
    if (board->state == BOARD_NEW) {
        board->state = BOARD_SETTING_UP;
        board->setup.collective = collective;
        claim_memory(board, comm);
        for (int i = 0; i < board->lane_count; i++) {
            int rank = board->lanes[i].rank;
            flight_receive(&board->setup, CHANNEL_BOARD, rank, &board->parts[i],
                           sizeof(struct board_part));
            flight_send(&board->setup, CHANNEL_BOARD, rank, &board->own_part,
                        sizeof(struct board_part));
        }
    }
    if (!flight_has_landed(&board->setup)) return false;
    board->state = board->arena ? BOARD_READY : BOARD_ABSENT;
    for (int i = 0; i < board->lane_count; i++)
        if (!connect_lane(board, i, comm)) board->state = BOARD_ABSENT;
    return true;
}
