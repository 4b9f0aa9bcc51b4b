#include "coll/host/exchange.h"

#include "util/error.h"

#include <limits.h>

/* Below this, a further turn costs more than a second copy. */
#define LOAN_MIN (8 * KIB)

/* In place of a signature, which has a kind. */
enum { LACKS_MEMORY = 0 };

static struct board *board_of(const struct host_exchange *exchange)
{
    return exchange->collective->comm->collectives->board;
}

/* The kind stays legible, for the error. */
static uint32_t signature_of(const struct collective *collective)
{
    return (uint32_t)(collective->signature ^ collective->sequence << SIGNATURE_OP);
}

static bool may_yet_write(const struct host_exchange *exchange, const struct lane *lane)
{
    return lane->peer->state == PEER_OPEN && !collective_is_ended(exchange->collective);
}

static COLD void give_up(struct host_exchange *exchange, struct peer *peer)
{
    struct board *board = board_of(exchange);
    /* The caller is about to have its buffer back. */
    board_for_each (lane, board) lane_recall_loan(lane);
    /* The others may disagree on how far that rank got, so no later turn can be trusted. */
    board->state = BOARD_BROKEN;
    board->broken_by = peer;
    const struct breach *breach = &exchange->collective->comm->breach;
    collective_fail(exchange->collective, breach->code ? fail_breach(breach) : fail_peer(peer));
    board->open_count = 0;
    exchange->may_be_last = false;
}

static COLD void count_block(sinew_message_counts *counts, size_t bytes)
{
    counts->messages += bytes > 0;
    counts->bytes += bytes;
}

void host_exchange_begin(struct host_exchange *exchange, struct collective *collective,
                         block_placer *place, enum sources sources)
{
    *exchange = (struct host_exchange){collective, place, .awaited_by = INT_MAX};
    struct board *board = board_of(exchange);
    const struct context *context = collective->comm->context;
    if (unlikely(board->state == BOARD_BROKEN)) {
        give_up(exchange, board->broken_by);
        return;
    }
    if (unlikely(context->statistics))
        board_for_each (lane, board) count_block(&lane->peer->traffic.sent, lane->source.bytes);

    uint32_t signature = signature_of(collective);
    if (unlikely(sources == SOURCES_LACK_MEMORY)) {
        board_for_each (lane, board) lane->source = buffer_of(NULL, 0);
        signature = LACKS_MEMORY;
    }
    /* The rank before this one writes to it first, so it is read first. */
    struct lane **place_in_order = board->open + board->lane_count;
    board_for_each (lane, board) {
        lane->unsent = lane->source.bytes;
        lane->is_placed = false;
        if (lane->unsent >= LOAN_MIN && sources == SOURCES_STAY) lane_offer_loan(lane);
        lane_write(lane, signature);
        *--place_in_order = lane;
    }
    board->exchanges++;
    board->open_count = board->lane_count;
    exchange->may_be_last = board->lane_count > 0;
}

bool host_exchange_peek(struct host_exchange *exchange, size_t *sizes)
{
    struct board *board = board_of(exchange);
    board_for_each (lane, board) {
        __builtin_prefetch((const char *)lane->in.cell + CACHE_LINE); /* for the read to come */
        bool is_written = board->open_count && lane_stamp(lane);
        if (!is_written && board->open_count && may_yet_write(exchange, lane)) {
            exchange->collective->comm->context->waits_on_host = true;
            return exchange->may_be_last = false;
        }
        const struct cell *cell = lane->in.cell;
        bool is_sound = is_written && cell->signature == signature_of(exchange->collective);
        sizes[lane->rank] = is_sound ? cell->bytes : 0;
    }
    return true;
}

static void place_block(struct host_exchange *exchange, struct lane *lane)
{
    struct collective *collective = exchange->collective;
    const struct cell *cell = lane->in.cell;
    bool agrees = cell->signature == signature_of(collective);
    if (unlikely(cell->signature == LACKS_MEMORY))
        collective_fail_after(collective, lane->rank, SINEW_ERR_MEMORY);
    else if (unlikely(!agrees))
        collective_fail_signature(collective, lane->rank, cell->signature);
    lane->discards = !agrees || !exchange->place(collective, lane, cell->bytes);
    lane->is_placed = true;
    lane->received = 0;
    if (unlikely(collective->comm->context->statistics))
        count_block(&lane->peer->traffic.received, cell->bytes);
}

/* True if the lane's turn is over. */
static bool finish_turn(struct host_exchange *exchange, struct lane *lane)
{
    uint32_t stamp = lane_stamp(lane);
    if (!stamp) return false;
    if (!lane->is_placed) place_block(exchange, lane);
    uint32_t taken = lane->taken;
    bool is_over = lane_read(lane, stamp);
    exchange->collective->moved |= is_over || lane->taken > taken;
    return is_over;
}

static void wake(const struct board *board, const struct lane *lane)
{
    if (lane->peer->state == PEER_OPEN) board->shm->ops->wake(lane->peer->link);
}

static NOINLINE void begin_further_turn(struct host_exchange *exchange, struct lane *lane)
{
    lane_write(lane, signature_of(exchange->collective));
    wake(board_of(exchange), lane);
}

/* Only the last to begin wakes the others, since earlier they would just fall asleep again. It
 * knows itself by finishing every lane's first turn at once. */
static void wake_neighbours(const struct host_exchange *exchange, struct board *board)
{
    if (likely(exchange->awaited_by > board->lane_count))
        board->shm->ops->wake_all(board->shm);
    else
        board_for_each (lane, board)
            if (lane->local_rank < exchange->awaited_by) wake(board, lane);
}

bool host_exchange_step(struct host_exchange *exchange)
{
    struct board *board = board_of(exchange);
    /* So that the cells' cache misses overlap. */
    for (int i = 1; i < board->open_count; i++) __builtin_prefetch(board->open[i]->in.cell);

    int open_count = 0;
    for (int i = 0; i < board->open_count; i++) {
        struct lane *lane = board->open[i];
        if (!finish_turn(exchange, lane)) {
            exchange->may_be_last = false;
            /* Its state changed before the read above, so all that it ever wrote was visible. */
            if (unlikely(!may_yet_write(exchange, lane))) {
                give_up(exchange, lane->peer);
                return true;
            }
        } else if (unlikely(lane->goes_on)) {
            begin_further_turn(exchange, lane);
        } else {
            lane_rest(lane);
            continue;
        }
        board->open[open_count++] = lane;
    }
    if (exchange->may_be_last) wake_neighbours(exchange, board);
    exchange->may_be_last = false;
    board->open_count = open_count;
    exchange->collective->comm->context->waits_on_host = open_count;
    return open_count == 0;
}
