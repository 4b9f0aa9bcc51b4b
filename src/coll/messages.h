/* The messages of a collective. Each carries its length and the signature, which the receiver
 * checks. Between two ranks, those of one channel match in order. */
#pragma once

#include "coll/collective.h"

enum channel_id { CHANNEL_DATA, CHANNEL_BOARD, CHANNELS = 16 };

/* A failure is recorded in the collective. */
void collective_send(struct collective *collective, enum channel_id channel, int to,
                     const void *data, size_t bytes);
void collective_receive(struct collective *collective, enum channel_id channel, int from,
                        void *data, size_t bytes);

/* Whether all of its messages have finished. */
static inline bool collective_is_settled(const struct collective *collective)
{
    return (collective->sends | collective->receives) == 0;
}
