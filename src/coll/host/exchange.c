#include "coll/host/exchange.h"

#include "util/copy.h"
#include "util/error.h"

/* A piece is announced chunk by chunk, so that its reader copies out while its writer copies in. */
#define CHUNK (16 * KIB)

/* Below this, a system call costs more than a second copy. */
#define LOAN_MIN (32 * KIB)

static struct board *board_of(const struct host_exchange *exchange)
{
    return exchange->collective->comm->collectives->board;
}

static uint32_t signature_of(const struct collective *collective)
{
    return (uint8_t)collective->signature | collective->sequence << 8;
}

static size_t room_for(size_t bytes)
{
    return round_up(bytes, CACHE_LINE);
}

/* The most that one lane may stage in this round, so that all together fill the half arena. */
static size_t fair_share(const struct board *board)
{
    size_t share = 0;
    for (int pass = 0; pass < 4; pass++) {
        size_t used = 0;
        size_t hungry = 0;
        for (const struct lane *lane = board->lanes; lane < board->lanes + board->lane_count;
             lane++) {
            used += min_size(room_for(lane->unsent), share);
            hungry += lane->unsent > share;
        }
        if (!hungry) break;
        share += (board->half_bytes - used) / hungry / CACHE_LINE * CACHE_LINE;
    }
    return share;
}

static void publish(struct board_cell *cell, uint32_t stamp)
{
    /* Release: a reader that sees the stamp sees the rest of the cell, and what was staged. */
    atomic_store_explicit(&cell->stamp, stamp, memory_order_release);
}

static void stage(struct lane *lane, struct board_cell *cell, uint32_t stamp, char *to,
                  size_t piece)
{
    const char *from = lane->source + (lane->source_bytes - lane->unsent);
    size_t staged = min_size(piece, CHUNK);
    handoff_copy(&lane->handoff, to, from, staged);
    cell->bytes = lane->source_bytes;
    cell->piece = piece;
    atomic_store_explicit(&cell->staged, staged, memory_order_relaxed);
    publish(cell, stamp);
    while (staged < piece) {
        size_t chunk = min_size(piece - staged, CHUNK);
        handoff_copy(&lane->handoff, to + staged, from + staged, chunk);
        staged += chunk;
        atomic_store_explicit(&cell->staged, staged, memory_order_release);
    }
}

static void write_round(struct host_exchange *exchange, struct board *board)
{
    struct lane *lanes = board->lanes;
    int count = board->lane_count;
    size_t wanted = 0;
    size_t largest = 0;
    uint32_t flags = 0;
    for (int i = 0; i < count; i++) {
        wanted += room_for(min_size(lanes[i].unsent, board->half_bytes + 1));
        largest = max_size(largest, lanes[i].unsent);
        flags |= lanes[i].flags;
    }
    size_t share = likely(wanted <= board->half_bytes) ? largest : fair_share(board);
    /* The round after a loan shows that the block was read, or else refuses it. */
    exchange->goes_on = largest > share || flags;

    uint32_t parity = ++board->round % 2;
    uint32_t signature = signature_of(exchange->collective);
    size_t offset = board->arena + parity * board->half_bytes;
    for (int i = 0; i < count; i++) {
        struct lane *lane = &lanes[i];
        struct board_cell *cell = &lane->out[parity];
        uint32_t stamp = board->round * STAMP_ROUND | lane->flags | exchange->goes_on;
        size_t piece = min_size(lane->unsent, share);
        cell->signature = signature;
        if (lane->source_bytes <= BOARD_INLINE) {
            cell->bytes = lane->source_bytes;
            copy_bytes(cell->data, lane->source, piece);
            publish(cell, stamp);
        } else {
            cell->offset = stamp & STAMP_LENT ? (uintptr_t)lane->source : offset;
            stage(lane, cell, stamp, board->shm->segment + offset, piece);
            offset += room_for(piece);
        }
        lane->unsent -= piece;
        lane->taken = lane->flags = 0;
        /* The rank before this one writes to it first, so it is read first. */
        board->unread[count - 1 - i] = lane;
    }
    exchange->unread = count;
    board->shm->ops->wake_all(board->shm);
}

/* Ranks that take turns on a core evict each other's arenas, so that staging goes through memory
 * twice. The kernel's single copy is then the faster, although it is slow from cache. */
static void lend_large_blocks(struct board *board)
{
    for (struct lane *lane = board->lanes; lane < board->lanes + board->lane_count; lane++)
        if (lane->unsent >= LOAN_MIN && !lane->refuses_loans) {
            lane->flags = STAMP_LENT;
            lane->unsent = 0;
        }
}

static COLD void give_up(struct host_exchange *exchange, struct peer *peer)
{
    /* The others may disagree on how far that rank got, so no later round can be trusted. */
    board_of(exchange)->state = BOARD_BROKEN;
    board_of(exchange)->broken_by = peer;
    collective_fail(exchange->collective, fail_peer(peer));
    exchange->unread = 0;
    exchange->goes_on = false;
}

void host_exchange_begin(struct host_exchange *exchange)
{
    struct board *board = board_of(exchange);
    if (unlikely(board->state == BOARD_BROKEN)) {
        give_up(exchange, board->broken_by);
        return;
    }
    exchange->is_first_round = true;
    exchange->goes_on = false;
    exchange->unread = 0;
    if (!board->lane_count) return;
    size_t total = 0;
    for (int i = 0; i < board->lane_count; i++)
        total += board->lanes[i].unsent = board->lanes[i].source_bytes;
    if (unlikely(total >= board->lend_from) &&
        exchange->collective->comm->context->idleness.crowded)
        lend_large_blocks(board);
    write_round(exchange, board);
}

static void open_block(struct host_exchange *exchange, struct lane *lane,
                       const struct board_cell *cell)
{
    struct collective *collective = exchange->collective;
    lane->unreceived = cell->bytes;
    lane->sink = NULL;
    if (likely(cell->signature == signature_of(collective)))
        lane->sink = exchange->place(collective, lane, lane->unreceived);
    else
        collective_fail_signature(collective, lane->rank, cell->signature);
}

static void take(struct lane *lane, const char *from, size_t bytes)
{
    bytes = min_size(bytes, lane->unreceived);
    lane->unreceived -= bytes;
    if (!lane->sink) return;
    copy_bytes(lane->sink, from, bytes);
    lane->sink += bytes;
}

static void borrow(struct board *board, struct lane *lane, uint64_t address)
{
    if (!lane->sink ||
        board->shm->ops->read_private(lane->peer->link, lane->sink, address, lane->unreceived))
        lane->unreceived = 0;
    else
        lane->flags = STAMP_REFUSED;
}

/* True once all of this round's piece has been taken. */
static bool read_cell(struct host_exchange *exchange, struct board *board, struct lane *lane)
{
    uint32_t round = board->round;
    const struct board_cell *cell = &lane->in[round % 2];
    /* Acquire, here and below: pairs with the writer's stores in publish() and stage(). */
    uint32_t stamp = atomic_load_explicit(&cell->stamp, memory_order_acquire);
    if ((stamp & -STAMP_ROUND) != round * STAMP_ROUND) return false;
    /* The lane's rank is done with the next round's cell, and will not poll it just yet. */
    prefetch_to_write(&lane->out[(round + 1) % 2]);
    prefetch_to_write(lane->out[(round + 1) % 2].data + CACHE_LINE);
    exchange->goes_on |= stamp & STAMP_GOES_ON;
    if (exchange->is_first_round && lane->taken == 0) open_block(exchange, lane, cell);
    if (unlikely(stamp & STAMP_REFUSED)) {
        lane->refuses_loans = true;
        lane->unsent = lane->source_bytes;
    }
    if (unlikely(stamp & STAMP_LENT)) {
        borrow(board, lane, cell->offset);
        return true;
    }
    if (cell->bytes <= BOARD_INLINE) {
        take(lane, cell->data, BOARD_INLINE);
        return true;
    }
    size_t staged = atomic_load_explicit(&cell->staged, memory_order_acquire);
    take(lane, lane->segment + cell->offset + lane->taken, staged - lane->taken);
    exchange->collective->moved |= staged > lane->taken;
    lane->taken = staged;
    return staged == cell->piece;
}

bool host_exchange_step(struct host_exchange *exchange)
{
    struct board *board = board_of(exchange);
    int unread = 0;
    for (int i = 0; i < exchange->unread; i++) {
        struct lane *lane = board->unread[i];
        if (read_cell(exchange, board, lane)) continue;
        /* Its state changed before the read above, so all that it ever wrote was visible. */
        if (unlikely(lane->peer->state != PEER_OPEN)) {
            give_up(exchange, lane->peer);
            return true;
        }
        board->unread[unread++] = lane;
    }
    exchange->collective->moved |= unread < exchange->unread;
    exchange->unread = unread;
    if (unread || !exchange->goes_on) return unread == 0;
    exchange->is_first_round = false;
    write_round(exchange, board);
    return false;
}
