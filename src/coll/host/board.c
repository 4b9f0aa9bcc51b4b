#include "coll/host/board.h"

#include "coll/messages.h"
#include "util/error.h"

#include <stdlib.h>
#include <unistd.h>

/* A round should stay in cache between its two copies, yet give each lane enough to repay a cell.
 */
#define ROUND_BYTES (256 * KIB)
#define LANE_BYTES (16 * KIB)
#define LANE_BYTES_MIN (4 * (size_t)CACHE_LINE)

int board_create(sinew_comm *comm)
{
    const struct placement *placement = &comm->collectives->placement;
    int count = placement->local_size - 1;
    struct board *board =
        calloc(1, sizeof *board + count * (sizeof(struct lane) + sizeof(struct lane *)));
    if (!board) return fail_memory("a communicator");
    board->state = count ? BOARD_NEW : BOARD_READY;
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

void board_destroy(sinew_comm *comm)
{
    if (comm->collectives) free(comm->collectives->board);
}

static size_t cells_bytes(const struct board *board)
{
    return 2 * sizeof(struct board_cell) * board->lane_count;
}

static void claim_memory(struct board *board, const struct settings *settings)
{
    size_t half = max_size(ROUND_BYTES, board->lane_count * LANE_BYTES);
    half = min_size(half, settings->arena_size / 2) / CACHE_LINE * CACHE_LINE;
    size_t offset = 0;
    if (half < board->lane_count * LANE_BYTES_MIN ||
        board->shm->ops->share(board->shm, cells_bytes(board) + 2 * half, &offset) != SINEW_OK)
        return;
    board->cells_offset = offset;
    board->arena = offset + cells_bytes(board);
    board->half_bytes = half;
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
        claim_memory(board, &comm->context->settings);
        for (struct lane *lane = board->lanes; lane < board->lanes + board->lane_count; lane++) {
            collective_receive(collective, CHANNEL_BOARD, lane->rank, &lane->cells_offset,
                               sizeof lane->cells_offset);
            collective_send(collective, CHANNEL_BOARD, lane->rank, &board->cells_offset,
                            sizeof board->cells_offset);
        }
    }
    if (!collective_is_settled(collective)) return false;
    board->state = BOARD_READY;
    for (int i = 0; i < board->lane_count; i++)
        if (!connect_lane(board, i, comm)) board->state = BOARD_ABSENT;
    return true;
}
