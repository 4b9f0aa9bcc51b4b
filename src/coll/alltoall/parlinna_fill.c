#include "coll/alltoall/parlinna_fill.h"

#include "coll/alltoall/parlinna_state.h"
#include "core/progress.h"

/* Writes the entries that the rank in `place` sends on, or with no `to` only measures them. */
static size_t pack_for(const struct alltoall *alltoall, int piece, int place, char *to)
{
    const struct placement *placement = placement_of(&alltoall->collective);
    size_t relay_max = workspace_of(alltoall->collective.comm)->relay_max;
    size_t total = 0;
    for (int d = first_distance(alltoall, piece); d < first_distance(alltoall, piece + 1); d++) {
        int host = host_at(placement, d);
        for (int i = place; i < placement_size(placement, host); i += placement->local_size) {
            int rank = placement_ranks(placement, host)[i];
            size_t bytes = alltoall->send.bytes[rank];
            bool is_direct = bytes > relay_max || rank == alltoall->collective.comm->rank;
            if (to) entry_write(to + total, &alltoall->send, rank, is_direct);
            total += entry_bytes(bytes, is_direct);
        }
    }
    return total;
}

/* Needs no lock: it reads only the call's arguments and writes only the slot. */
static void fill(const struct alltoall *alltoall, int piece, struct slot *slot)
{
    int places = placement_of(&alltoall->collective)->local_size;
    for (int place = 0; place < places; place++)
        slot->ends[place + 1] = slot->ends[place] + pack_for(alltoall, piece, place, NULL);
    if (scratch_resize(&slot->filled, slot->ends[places]))
        for (int place = 0; place < places; place++)
            pack_for(alltoall, piece, place, slot->filled.data + slot->ends[place]);
    /* Release: the thread that sees the slot ready sees its contents. */
    atomic_store_explicit(&slot->state, SLOT_READY, memory_order_release);
}

static bool has_free_slot(void *subject)
{
    struct alltoall *alltoall = subject;
    struct parlinna *state = state_of(alltoall);
    return alltoall->pieces_filled == state->pieces ||
           state->slots[state->fills % 2].state == SLOT_FREE;
}

/* NULL if there is nothing to fill, or nowhere. */
static struct slot *claim_slot(struct alltoall *alltoall, int *piece)
{
    struct parlinna *state = state_of(alltoall);
    if (alltoall->pieces_filled == state->pieces || !has_free_slot(alltoall)) return NULL;
    struct slot *slot = &state->slots[state->fills++ % 2];
    slot->state = SLOT_FILLING;
    *piece = alltoall->pieces_filled++;
    if (alltoall->pieces_filled == state->pieces && !alltoall->in_place)
        state->next_to_fill = alltoall->collective.sequence + 1;
    return slot;
}

bool parlinna_fill(struct alltoall *alltoall)
{
    int piece = 0;
    struct slot *slot = alltoall->is_caller_filling ? NULL : claim_slot(alltoall, &piece);
    if (slot) fill(alltoall, piece, slot);
    return slot;
}

void parlinna_fill_ahead(struct alltoall *alltoall, bool may_wait)
{
    struct context *context = alltoall->collective.comm->context;
    struct collectives *collectives = alltoall->collective.comm->collectives;
    bool is_first = collectives->queue.next == &alltoall->collective.link;
    if (!is_first && state_of(alltoall)->next_to_fill != alltoall->collective.sequence) return;
    /* The call cannot finish, and so be freed, while this is set. */
    alltoall->is_caller_filling = true;
    for (int piece = 0; alltoall->pieces_filled < state_of(alltoall)->pieces;) {
        if (may_wait) progress_until(context, has_free_slot, alltoall, SINEW_FOREVER);
        struct slot *slot = claim_slot(alltoall, &piece);
        if (!slot) break;
        context_leave(context);
        fill(alltoall, piece, slot);
        context_enter(context);
    }
    alltoall->is_caller_filling = false;
}
