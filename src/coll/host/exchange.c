#include "coll/host/exchange.h"

#include "util/copy.h"
#include "util/error.h"

#include <limits.h>

/* A piece is announced chunk by chunk, so that its reader copies out while its writer copies in. */
#define CHUNK (16 * KIB)

/* Below these, a further round or a system call costs more than a second copy. */
#define MAPPED_LOAN_MIN (8 * KIB)
#define KERNEL_LOAN_MIN (32 * KIB)

static struct board *board_of(const struct host_exchange *exchange)
{
    return exchange->collective->comm->collectives->board;
}

/* The kind stays legible, for the error. */
static uint32_t signature_of(const struct collective *collective)
{
    return (uint32_t)(collective->signature ^ collective->sequence << SIGNATURE_OP);
}

static size_t room_for(size_t bytes)
{
    return round_up(bytes, CACHE_LINE);
}

/* The most that one lane may stage in this round, so that all together fill it. */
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
        share += (board->round_bytes - used) / hungry / CACHE_LINE * CACHE_LINE;
    }
    return share;
}

static void publish(struct board_cell *cell, uint32_t stamp)
{
    /* Release: a reader that sees the stamp sees the rest of the cell, and what was staged. */
    atomic_store_explicit(&cell->stamp, stamp, memory_order_release);
}

static size_t stage_chunk(struct lane *lane, char *to, size_t staged, size_t piece)
{
    size_t from = lane->source.bytes - lane->unsent + staged;
    size_t chunk = min_size(piece - staged, CHUNK);
    if (unlikely(lane->source.pieces))
        buffer_gather(&lane->source, from, to + staged, chunk);
    else
        handoff_copy(&lane->handoff, to + staged, lane->source.data + from, chunk);
    return staged + chunk;
}

static void stage(struct lane *lane, struct board_cell *cell, uint32_t stamp, char *to,
                  size_t piece)
{
    size_t staged = stage_chunk(lane, to, 0, piece);
    cell->bytes = lane->source.bytes;
    cell->piece = piece;
    atomic_store_explicit(&cell->staged, staged, memory_order_relaxed);
    publish(cell, stamp);
    while (staged < piece) {
        staged = stage_chunk(lane, to, staged, piece);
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
        wanted += room_for(min_size(lanes[i].unsent, board->round_bytes + 1));
        largest = max_size(largest, lanes[i].unsent);
        flags |= lanes[i].flags;
    }
    size_t share = likely(wanted <= board->round_bytes) ? largest : fair_share(board);
    /* The round after a loan shows that the block was read, or else refuses it. */
    exchange->goes_on = largest > share || flags;

    uint32_t parity = ++board->round % 2;
    uint32_t signature = signature_of(exchange->collective);
    size_t offset = board->arena_offset + parity * board->half_bytes;
    for (int i = 0; i < count; i++) {
        struct lane *lane = &lanes[i];
        struct board_cell *cell = &lane->out[parity];
        uint32_t stamp = board->round * STAMP_ROUND | lane->flags | exchange->goes_on;
        size_t piece = min_size(lane->unsent, share);
        cell->signature = signature;
        if (lane->source.bytes <= BOARD_INLINE) {
            cell->bytes = lane->source.bytes;
            buffer_read(&lane->source, 0, cell->data, piece);
            publish(cell, stamp);
        } else {
            cell->offset = stamp & STAMP_LENT ? (uintptr_t)lane->source.data : offset;
            stage(lane, cell, stamp, board->shm->segment + offset, piece);
            offset += room_for(piece);
        }
        lane->unsent -= piece;
        lane->taken = lane->flags = 0;
        /* The rank before this one writes to it first, so it is read first. */
        board->unread[count - 1 - i] = lane;
    }
    exchange->unread = count;
    exchange->may_be_last = count > 0;
}

/* A reader that can map a block takes it in one copy. So can the kernel, which is slow from cache,
 * but the faster where ranks that take turns on a core evict each other's arenas. */
static void lend_large_blocks(struct board *board, const struct context *context, size_t total)
{
    bool by_kernel = context->idleness.crowded && total >= board->lend_from;
    for (struct lane *lane = board->lanes; lane < board->lanes + board->lane_count; lane++) {
        if (lane->unsent < MAPPED_LOAN_MIN || lane->refuses_loans || lane->source.pieces) continue;
        struct locator locator = {0};
        if (!memory_locate(&context->memory, lane->source.data, lane->unsent, &locator) &&
            !(by_kernel && lane->unsent >= KERNEL_LOAN_MIN))
            continue;
        lane->out[(board->round + 1) % 2].locator = locator;
        lane->flags = STAMP_LENT;
        lane->unsent = 0;
    }
}

static bool may_yet_write(const struct host_exchange *exchange, const struct lane *lane)
{
    return lane->peer->state == PEER_OPEN && !collective_is_ended(exchange->collective);
}

/* The caller is about to have its buffer back. A cell with an old stamp counts as never written, so
 * its reader waits, until it hears of the breach. */
static void recall_loans(const struct board *board)
{
    for (const struct lane *lane = board->lanes; lane < board->lanes + board->lane_count; lane++)
        for (struct board_cell *cell = lane->out; cell < lane->out + 2; cell++)
            if (atomic_load_explicit(&cell->stamp, memory_order_relaxed) & STAMP_LENT)
                publish(cell, (board->round - 2) * STAMP_ROUND);
    /* Pairs with the fence in read_cell(): a reader that copied a later write sees the recall. */
    atomic_thread_fence(memory_order_seq_cst);
}

static COLD void give_up(struct host_exchange *exchange, struct peer *peer)
{
    recall_loans(board_of(exchange));
    /* The others may disagree on how far that rank got, so no later round can be trusted. */
    board_of(exchange)->state = BOARD_BROKEN;
    board_of(exchange)->broken_by = peer;
    const struct breach *breach = &exchange->collective->comm->breach;
    collective_fail(exchange->collective, breach->code ? fail_breach(breach) : fail_peer(peer));
    exchange->unread = 0;
    exchange->goes_on = exchange->may_be_last = false;
}

static COLD void count_block(sinew_message_counts *counts, size_t bytes)
{
    counts->messages += bytes > 0;
    counts->bytes += bytes;
}

void host_exchange_begin(struct host_exchange *exchange, struct collective *collective,
                         block_placer *place)
{
    exchange->collective = collective;
    exchange->place = place;
    exchange->awaited_by = INT_MAX;
    struct board *board = board_of(exchange);
    if (unlikely(board->state == BOARD_BROKEN)) {
        give_up(exchange, board->broken_by);
        return;
    }
    exchange->is_first_round = true;
    exchange->goes_on = false;
    exchange->unread = 0;
    size_t total = 0;
    for (int i = 0; i < board->lane_count; i++)
        total += board->lanes[i].unsent = board->lanes[i].source.bytes;
    for (int i = 0; unlikely(collective->comm->context->statistics) && i < board->lane_count; i++)
        count_block(&board->lanes[i].peer->traffic.sent, board->lanes[i].source.bytes);
    if (total >= MAPPED_LOAN_MIN) lend_large_blocks(board, collective->comm->context, total);
    write_round(exchange, board);
}

/* The stamp of the lane's cell, or 0 if it is still that of an earlier round. */
static uint32_t current_stamp(const struct board *board, const struct board_cell *cell)
{
    /* Acquire: pairs with the writer's store in publish(). */
    uint32_t stamp = atomic_load_explicit(&cell->stamp, memory_order_acquire);
    return (stamp & -STAMP_ROUND) == board->round * STAMP_ROUND ? stamp | STAMP_ROUND : 0;
}

bool host_exchange_peek(struct host_exchange *exchange, size_t *sizes)
{
    const struct board *board = board_of(exchange);
    for (const struct lane *lane = board->lanes; lane < board->lanes + board->lane_count; lane++) {
        const struct board_cell *cell = &lane->in[board->round % 2];
        bool is_written = exchange->unread && current_stamp(board, cell);
        if (!is_written && exchange->unread && may_yet_write(exchange, lane)) {
            exchange->collective->comm->context->waits_on_host = true;
            return exchange->may_be_last = false;
        }
        bool is_sound = is_written && cell->signature == signature_of(exchange->collective);
        sizes[lane->rank] = is_sound ? cell->bytes : 0;
    }
    return true;
}

static void open_block(struct host_exchange *exchange, struct lane *lane,
                       const struct board_cell *cell)
{
    struct collective *collective = exchange->collective;
    bool agrees = cell->signature == signature_of(collective);
    if (unlikely(!agrees)) collective_fail_signature(collective, lane->rank, cell->signature);
    lane->discards = !agrees || !exchange->place(collective, lane, cell->bytes);
    lane->received = 0;
    if (unlikely(collective->comm->context->statistics))
        count_block(&lane->peer->traffic.received, cell->bytes);
}

static ALWAYS_INLINE void take(struct lane *lane, const char *from, size_t bytes)
{
    if (unlikely(lane->discards)) return;
    bytes = min_size(bytes, lane->sink.bytes - lane->received);
    buffer_write(&lane->sink, lane->received, from, bytes);
    lane->received += bytes;
}

static void borrow(struct board *board, struct lane *lane, const struct board_cell *cell)
{
    struct peer *peer = lane->peer;
    struct view *view = NULL;
    if (lane->discards) return;
    if (cell->locator.place)
        view = view_acquire(&peer->context->memory.views, peer->link, peer->id, &cell->locator,
                            lane->sink.bytes);
    if (view) {
        take(lane, view->block + cell->locator.offset, lane->sink.bytes);
        view_release(view);
    } else if (lane->sink.pieces ||
               !board->shm->ops->read_private(peer->link, lane->sink.data, cell->offset,
                                              lane->sink.bytes)) {
        lane->flags = STAMP_REFUSED;
    }
}

/* True once all of this round's piece has been taken. */
static bool read_cell(struct host_exchange *exchange, struct board *board, struct lane *lane)
{
    uint32_t round = board->round;
    const struct board_cell *cell = &lane->in[round % 2];
    uint32_t stamp = current_stamp(board, cell);
    if (!stamp) return false;
    /* The lane's rank is done with the next round's cell, and will not poll it just yet. */
    prefetch_to_write(&lane->out[(round + 1) % 2]);
    prefetch_to_write(lane->out[(round + 1) % 2].data + CACHE_LINE);
    exchange->goes_on |= stamp & STAMP_GOES_ON;
    if (exchange->is_first_round && lane->taken == 0) open_block(exchange, lane, cell);
    if (unlikely(stamp & STAMP_REFUSED)) {
        lane->refuses_loans = true;
        lane->unsent = lane->source.bytes;
    }
    if (unlikely(stamp & STAMP_LENT)) {
        borrow(board, lane, cell);
        atomic_thread_fence(memory_order_acquire); /* pairs with the fence in recall_loans() */
        return current_stamp(board, cell);
    }
    if (cell->bytes <= BOARD_INLINE) {
        take(lane, cell->data, BOARD_INLINE);
        return true;
    }
    /* Acquire: pairs with the stores in stage(). */
    size_t staged = atomic_load_explicit(&cell->staged, memory_order_acquire);
    take(lane, lane->segment + cell->offset + lane->taken, staged - lane->taken);
    exchange->collective->moved |= staged > lane->taken;
    lane->taken = staged;
    return staged == cell->piece;
}

/* Only the last to write a round wakes the others. Earlier they would just fall asleep again, and
 * later they may be waiting for the next. It knows itself by finding the round whole at once. */
static void wake_neighbours(const struct host_exchange *exchange, const struct board *board)
{
    if (likely(exchange->awaited_by > board->lane_count)) {
        board->shm->ops->wake_all(board->shm);
        return;
    }
    for (const struct lane *lane = board->lanes; lane < board->lanes + board->lane_count; lane++)
        if (lane->local_rank < exchange->awaited_by && lane->peer->state == PEER_OPEN)
            board->shm->ops->wake(lane->peer->link);
}

bool host_exchange_step(struct host_exchange *exchange)
{
    struct board *board = board_of(exchange);
    int unread = 0;
    for (int i = 0; i < exchange->unread; i++) {
        struct lane *lane = board->unread[i];
        if (read_cell(exchange, board, lane)) continue;
        /* Its state changed before the read above, so all that it ever wrote was visible. */
        if (unlikely(!may_yet_write(exchange, lane))) {
            give_up(exchange, lane->peer);
            return true;
        }
        board->unread[unread++] = lane;
    }
    exchange->collective->moved |= unread < exchange->unread;
    if (!unread && exchange->may_be_last) wake_neighbours(exchange, board);
    exchange->may_be_last = false;
    exchange->unread = unread;
    exchange->collective->comm->context->waits_on_host = unread;
    if (unread || !exchange->goes_on) return unread == 0;
    exchange->is_first_round = false;
    write_round(exchange, board);
    return false;
}
