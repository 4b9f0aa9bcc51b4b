/* What becomes of the entries that an algorithm brings. */
#pragma once

#include "coll/alltoall/state.h"

/* Reads the entry of `source`. With `lasts`, its bytes stay until the algorithm's last step has
 * returned. Those of a known size land at once, and the others wait for manifest_complete(). */
void manifest_accept(struct alltoall *alltoall, int source, struct cursor *cursor, bool lasts);

/* Gives an inbox its layout and the blocks that were held. */
void manifest_complete(struct alltoall *alltoall);

/* Finds the place for a block of `bytes` from `source`, or records that it has the wrong size. */
static ALWAYS_INLINE bool manifest_place(struct alltoall *alltoall, int source, size_t bytes,
                                         struct buffer *sink)
{
    blocks_get(&alltoall->receive, source, sink);
    if (likely(bytes == sink->bytes)) return true;
    collective_fail_size(&alltoall->collective, source, bytes, sink->bytes);
    return false;
}

/* No algorithm carries a rank's block for itself. */
static ALWAYS_INLINE void manifest_copy_own_block(struct alltoall *alltoall)
{
    int rank = alltoall->collective.comm->rank;
    struct buffer source;
    struct buffer sink;
    blocks_get(&alltoall->send, rank, &source);
    if (manifest_place(alltoall, rank, source.bytes, &sink)) buffer_copy(&sink, &source);
}
