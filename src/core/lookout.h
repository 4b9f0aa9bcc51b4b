/* Takes the next packet straight into a buffer, if it comes soon and is the expected one. That
 * spares a blocking receive its request, its place in a queue and the rest of a turn of progress.
 */
#pragma once

#include "core/peer.h"
#include "util/copy.h"

/* Every so many turns are left to progress_turn(), for the other transport and the chores. */
enum { TURNS_PER_FULL_TURN = 64 };

struct lookout {
    uint64_t route;
    uint64_t tag;
    void *data;
    size_t bytes; /* the capacity, and then the length */
    peer_id from;
    bool has_caught;
};

/* For `deliver`. Any packet ends the lookout, so that none can be overtaken. */
static ALWAYS_INLINE bool lookout_catch(struct context *context, peer_id from,
                                        const struct header *header, const void *payload,
                                        size_t bytes)
{
    struct lookout *lookout = context->lookout;
    context->lookout = NULL;
    context->satisfied = true;
    if (from != lookout->from || header->route != lookout->route || header->tag != lookout->tag ||
        bytes > lookout->bytes)
        return false;
    lookout->has_caught = true;
    lookout->bytes = bytes;
    copy_bytes(lookout->data, payload, bytes);
    return true;
}

static ALWAYS_INLINE bool context_has_only_to_poll(const struct context *context)
{
    return list_empty(&context->tasks) && list_empty(&context->backlogged) &&
           list_empty(&context->callbacks) && list_empty(&context->changed);
}

/* Polls a few more times, or until a packet comes. */
void lookout_linger(struct context *context, struct transport *transport);

/* Polls an open peer's transport for a moment. False if the receive has to be posted after all. */
static ALWAYS_INLINE bool lookout_keep(struct context *context, const struct peer *peer,
                                       struct lookout *lookout)
{
    unsigned turn = atomic_load_explicit(&context->turns, memory_order_relaxed) + 1;
    if (turn % TURNS_PER_FULL_TURN == 0 || !context_has_only_to_poll(context)) return false;
    atomic_store_explicit(&context->turns, turn, memory_order_relaxed);
    struct transport *transport = peer->link->transport;
    context->lookout = lookout;
    transport->ops->progress(transport);
    if (context->lookout) lookout_linger(context, transport);
    context->lookout = NULL;
    return lookout->has_caught;
}
