/* A shuttle is a buffer for one payload, which belongs to whoever read it last.
 *
 * Reading a line that another core wrote takes it out of that core's cache. So each line of a spool
 * crosses twice: back to be written, and over to be read. A shuttle is written where it was just
 * read, and crosses once. Only payloads carry shuttles, so traffic in one direction soon runs out
 * of them and uses the spool. */
#pragma once

#include "transport/shm/state.h"

/* What one process may create, for all its channels. */
enum { SHUTTLES_PER_PROCESS = 64 };

static inline void shuttle_keep(struct channel *channel, struct shuttle shuttle)
{
    if (likely(channel->shuttles.count < COUNT_OF(channel->shuttles.held)))
        channel->shuttles.held[channel->shuttles.count++] = shuttle;
}

/* Copies a payload into a shuttle, and tells the cell where that is. False if the channel has none.
 */
bool shuttle_write(struct channel *channel, const void *payload, size_t bytes, struct cell *cell);
