/* Small packets that follow each other closely share a frame, and so a post and a completion. */
#pragma once

#include "transport/verbs/endpoint.h"

void batches_init(struct endpoint *endpoint);

/* Sends what is held, and completes what was sent. Returns how many packets completed. */
int batches_progress(struct endpoint *endpoint);

/* Holds the packet, or sends what is held before it. TRANSPORT_DONE leaves it to the caller. */
int batch_offer(struct endpoint_link *link, const struct packet *packet);

/* Fails what the link holds, in a later `progress`. */
void batch_abandon(struct endpoint_link *link);

/* The whole of `send`, given the most to take from a divisible packet. */
static ALWAYS_INLINE int batch_or_send(struct endpoint_link *link, struct packet *packet,
                                       size_t share, transmit_function *transmit)
{
    size_t bytes = packet->bytes;
    if (packet->flags || link->batch) {
        int result = batch_offer(link, packet);
        if (result != TRANSPORT_DONE) return result;
        if (packet->flags & PACKET_DIVISIBLE) bytes = min_size(bytes, share);
    }
    struct record record = {packet->header, link->alias, (uint32_t)bytes};
    int result = transmit(link, &record, packet->payload, bytes);
    if (likely(result == TRANSPORT_DONE)) packet->bytes = bytes;
    return result;
}
