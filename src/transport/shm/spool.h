/* The circular buffers through which a writer passes payloads too large for a cell. A few wide
 * spools are lent to the busy channels. A channel that finds them all taken gets a narrow one, so
 * that a reader who stops reading never holds up the others. */
#pragma once

#include "transport/shm/state.h"

#define NARROW_SPOOL (32 * KIB)

/* The first is larger than a core's own cache. Its lines have left the reader's by the time that
 * they are written again, which makes them cheaper to take back. */
#define FIRST_WIDE_SPOOL MIB
#define WIDE_SPOOL (256 * KIB)
#define ALL_WIDE_SPOOLS (FIRST_WIDE_SPOOL + (WIDE_SPOOLS - 1) * WIDE_SPOOL)

/* Copies a payload in, and tells the cell where it is. Answers as `send` does. */
int spool_write(struct channel *channel, const void *payload, size_t bytes, struct cell *cell);

/* A single copy has to fetch every line from the other core, and later send it back. Where the
 * spool has found it faster to go through memory, its two copies beat that too. To find out, it
 * gets a trial of some pieces now and then. */
bool spool_is_preferred(struct link *link, size_t bytes);

/* Gives back what a channel that is ending has borrowed. */
void spool_retire(struct channel *channel);
