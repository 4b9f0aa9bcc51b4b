#include "coll/host/board.h"

#include "coll/host/lease.h"
#include "coll/messages.h"
#include "util/error.h"

#include <stdlib.h>
#include <unistd.h>

/* A round should stay in cache between its two copies, yet give each lane enough to repay a cell.
 */
#define ROUND_BYTES (256 * KIB)
#define LANE_BYTES (16 * KIB)
#define HALF_MAX (1024 * MIB) /* offsets in it take 32 bits */
#define LANE_BYTES_MIN (4 * (size_t)CACHE_LINE)

int board_create(sinew_comm *comm)
{
    const struct placement *placement = &comm->collectives->placement;
    int count = placement->local_size - 1;
    struct board *board =
        calloc(1, sizeof *board + count * (sizeof(struct lane) + sizeof(struct lane *)));
    if (!board) return fail_memory("a communicator");
    board->state = comm->size > 1 ? BOARD_NEW : BOARD_READY;
    board->shm = comm->context->shm.transport;
    board->lane_count = count;
    board->unread = (struct lane **)(board->lanes + count);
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
    for (struct lane *lane = board->lanes; lane < board->lanes + board->lane_count; lane++)
        if (lane->cells_offset)
            lease_release(comm->context->peers[comm_member(comm, lane->rank)], lane->cells_offset);
}

void board_destroy(sinew_comm *comm)
{
    struct board *board = comm->collectives ? comm->collectives->board : NULL;
    if (board && !board->arena_offset) free(board->arena);
    free(board);
}

static size_t cells_bytes(const struct board *board)
{
    return 2 * sizeof(struct board_cell) * board->lane_count;
}

char *board_annex(const struct board *board, const struct lane *lane)
{
    char *cells = lane ? (char *)lane->segment + lane->cells_offset
                       : board->shm->segment + board->cells_offset;
    return cells + cells_bytes(board);
}

static void claim_memory(struct board *board, const sinew_comm *comm)
{
    size_t half =
        min_size(comm->context->settings.arena_size / 2, HALF_MAX) / CACHE_LINE * CACHE_LINE;
    board->round_bytes = min_size(half, max_size(ROUND_BYTES, board->lane_count * LANE_BYTES));
    /* Only bundles for other hosts use more than a round's worth. */
    board->half_bytes = comm->collectives->placement.host_count > 1 ? half : board->round_bytes;
    if (!board->lane_count) {
        board->arena = half ? aligned_alloc(CACHE_LINE, 2 * half) : NULL;
        return;
    }
    size_t offset = 0;
    if (half >= board->lane_count * LANE_BYTES_MIN)
        board->lease = lease_take(
            comm, cells_bytes(board) + board->annex_bytes + 2 * board->half_bytes, &offset);
    if (!board->lease) return;
    memset(board->shm->segment + offset, 0, cells_bytes(board) + board->annex_zeroed);
    board->cells_offset = offset;
    board->arena_offset = offset + cells_bytes(board) + board->annex_bytes;
    board->arena = board->shm->segment + board->arena_offset;
    long cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
    board->lend_from = cache > 0 ? 2 * (size_t)cache / (board->lane_count + 1) : SIZE_MAX;
}

static bool connect_lane(struct board *board, int index, sinew_comm *comm)
{
    struct lane *lane = &board->lanes[index];
    lane->peer = comm->context->peers[comm_member(comm, lane->rank)];
    if (!board->cells_offset || !lane->cells_offset) return false;
    lane->segment = board->shm->ops->map(lane->peer->link);
    lane->out = (struct board_cell *)(board->shm->segment + board->cells_offset) + 2L * index;
    lane->in = (const struct board_cell *)(lane->segment + lane->cells_offset) +
               2L * (board->lane_count - 1 - index);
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
        for (struct lane *lane = board->lanes; lane < board->lanes + board->lane_count; lane++) {
            flight_receive(&board->setup, CHANNEL_BOARD, lane->rank, &lane->cells_offset,
                           sizeof lane->cells_offset);
            flight_send(&board->setup, CHANNEL_BOARD, lane->rank, &board->cells_offset,
                        sizeof board->cells_offset);
        }
    }
    if (!flight_has_landed(&board->setup)) return false;
    board->state = board->arena ? BOARD_READY : BOARD_ABSENT;
    for (int i = 0; i < board->lane_count; i++)
        if (!connect_lane(board, i, comm)) board->state = BOARD_ABSENT;
    return true;
}
