/* A streamed collective's arguments, and the ordinary call that moves one chunk of it. */
#pragma once

#include "coll/reduction.h"
#include "stream/stream.h"

/* Its data is a run of units: elements, or rounds of one block for each rank. */
struct series {
    sinew_streamed_call call; /* with no stream where this rank has no data */
    size_t in_unit;           /* bytes on this rank, which may be 0 */
    size_t out_unit;
    size_t chunk;    /* the most units that this rank can move at once */
    uint64_t digest; /* of what all ranks must agree on */
    struct reduction reduction;
};

/* Checks all but the streams' state. Without the lock. */
int series_describe(sinew_comm *comm, const sinew_streamed_call *given, struct series *series);

/* The memory that series_keep() needs. */
size_t series_extra_bytes(const struct series *series, int size);

/* Makes it independent of the caller's arrays. */
void series_keep(struct series *series, int size, void *extra);

/* Posts `units` of it, from `in` to `out`. */
int series_post(const struct series *series, sinew_comm *comm, const char *in, char *out,
                size_t units, sinew_request **request);
