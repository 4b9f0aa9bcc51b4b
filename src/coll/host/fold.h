/* Reductions of the call's elements among the ranks of a host, through the bulletin or else in
 * messages, with the same bits either way. All the host's ranks make the same call. */
#pragma once

#include "coll/host/bulletin.h"

struct run;

struct fold {
    const char *input;
    char *result;
    size_t first; /* the elements that this rank wants */
    size_t count;
    int root; /* a place, or EVERYONE */
    bool wants_result;
    bool is_inclusive;
    int phase;
    int found; /* operands, so far */

    int groups; /* 0, or how many fold their own members first */

    int reducers; /* those from the root or the first on, which each fold a slice of a chunk */
    size_t chunk; /* in elements */
    uint32_t chunks;
    uint32_t round;
};

/* To the rank at a place or to EVERYONE, in the order of struct pairing. `result` may be `input`,
 * and is not used away from the root. */
void host_reduce(struct run *run, int root, const void *input, void *result);

/* Each rank gets `count` elements from `first` on. Needs a bulletin. */
void host_reduce_scatter(struct run *run, const void *input, void *result, size_t first,
                         size_t count);

/* From left to right. Unless it is inclusive, the first rank's `result` is left alone. */
void host_scan(struct run *run, const void *input, void *result, bool is_inclusive);
