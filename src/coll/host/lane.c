#include "coll/host/lane.h"

#include "core/context.h"

/* A piece is announced chunk by chunk, so that its reader copies out while its writer copies in. */
#define CHUNK (16 * KIB)

static size_t stage_chunk(struct lane *lane, size_t staged, size_t piece)
{
    size_t from = lane->source.bytes - lane->unsent + staged;
    size_t chunk = min_size(piece - staged, CHUNK);
    char *to = lane->out.slot + staged;
    if (unlikely(lane->source.pieces))
        buffer_gather(&lane->source, from, to, chunk);
    else
        handoff_copy(&lane->handoff, to, lane->source.data + from, chunk);
    return staged + chunk;
}

void lane_stage(struct lane *lane, uint32_t stamp, size_t piece)
{
    struct cell *cell = lane->out.cell;
    size_t staged = stage_chunk(lane, 0, piece);
    cell->piece = piece;
    atomic_store_explicit(&cell->staged, staged, memory_order_relaxed);
    cell_publish(cell, stamp);
    while (staged < piece) {
        staged = stage_chunk(lane, staged, piece);
        /* Release: pairs with the load in lane_read(). */
        atomic_store_explicit(&cell->staged, staged, memory_order_release);
    }
}

void lane_offer_loan(struct lane *lane)
{
    if (lane->refuses_loans || lane->source.pieces) return;
    struct cell *next = lane->in.cell;
    if (!memory_locate(&lane->peer->context->memory, lane->source.data, lane->unsent,
                       &next->locator))
        return;
    lane->flags = STAMP_LENT;
    lane->unsent = 0;
}

static void copy_loan(struct lane *lane, struct locator locator)
{
    struct peer *peer = lane->peer;
    struct view *view = view_acquire(&peer->context->memory.views, peer->link, peer->id, &locator,
                                     lane->sink.bytes);
    if (!view) {
        lane->flags = STAMP_REFUSED;
        return;
    }
    lane_take(lane, view->block + locator.offset, lane->sink.bytes);
    view_release(view);
}

bool lane_borrow(struct lane *lane)
{
    if (!lane->discards) copy_loan(lane, lane->in.cell->locator);
    atomic_thread_fence(memory_order_acquire); /* pairs with the fence in lane_recall_loan() */
    return lane_stamp(lane);
}

/* The loan may be this turn's or the last one's. A cell with an old stamp counts as not written. */
void lane_recall_loan(const struct lane *lane)
{
    struct cell *cells[] = {lane->out.cell, lane->in.cell};
    for (size_t i = 0; i < COUNT_OF(cells); i++) {
        uint32_t stamp = atomic_load_explicit(&cells[i]->stamp, memory_order_relaxed);
        if (stamp & STAMP_LENT) cell_publish(cells[i], (lane->turn - 2) * STAMP_TURN);
    }
    /* A reader that copied a later write to the buffer sees the recall. */
    atomic_thread_fence(memory_order_seq_cst);
}
