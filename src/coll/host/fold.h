/* Reductions of the call's elements among the ranks of a host, through the bulletin or else in
 * messages, with the same bits either way. All the host's ranks make the same call. */
#pragma once

#include "coll/blocks.h"
#include "coll/host/bulletin.h"
#include "coll/shares.h"

struct run;

struct fold {
    const char *input;
    char *result;
    struct window wanted;
    int root; /* a place, or EVERYONE */
    bool wants_result;
    enum { TO_POST, TO_FOLD_GROUP, TO_FOLD } phase;
    int found;  /* operands, so far */
    int groups; /* 0, or how many fold their own members first */

    /* Of two ranks: the pieces so far. */
    uint32_t posted;
    uint32_t folded;
};

/* How many ranks should fold a part each, on a host of `size`; 0 if the data is best posted whole.
 * `root` is as below. */
int host_count_reducers(int size, int root, size_t bytes);

/* To the rank at a place or to EVERYONE, in the order of struct pairing. `result` may be `input`,
 * and is not used away from the root. With a bulletin, `count` is the call's. */
void host_reduce(struct run *run, int root, const void *input, void *result, size_t count);

/* What the steps of a phase can count in the thinnest slices, if one block is nearly all. */
#define HOST_REDUCE_SCATTER_MAX (MARK_PHASE / 4 * KIB)

/* Each rank gets its block, in a `result` apart from the input. Needs a bulletin. */
void host_reduce_scatter(struct run *run, const void *input, void *result,
                         const struct blocks *blocks);
