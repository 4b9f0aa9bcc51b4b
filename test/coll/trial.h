/* One collective of any kind and form, with its inputs and the results that it must give. */
#pragma once

#include "support/ranks.h"

enum { MAX_RANKS = 40 };

enum kind {
    BARRIER,
    BCAST,
    ALLGATHER,
    ALLGATHERV,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTERV,
    SCAN,
    EXSCAN,
    KINDS,
};

struct trial {
    enum kind kind;
    unsigned count; /* of 64-bit words in a rank's block, or for uneven blocks the most */
    int root;
    sinew_op op; /* 0 for a sum; else from trial_ordered_op() */
    bool in_place;
    bool has_gaps; /* uneven blocks lie apart, and backwards */
    uint64_t seed;

    uint64_t *send, *recv, *wanted;
    size_t words; /* in each of those */
    size_t counts[MAX_RANKS], starts[MAX_RANKS];
};

/* It does not commute. */
sinew_op trial_ordered_op(sinew_comm *comm);

/* Whether its buffers hold `count` words, and not a block for each rank. */
static inline bool trial_is_whole(enum kind kind)
{
    return kind == BCAST || kind == ALLREDUCE || kind == REDUCE || kind >= SCAN;
}

/* With a root, an operation and a layout at random. */
struct trial trial_draw(uint64_t *random, enum kind kind, size_t count, sinew_op ordered);

void trial_prepare(struct trial *trial);

/* With a `plan`, makes that instead. */
int trial_post(const struct trial *trial, sinew_comm *comm, sinew_request **request,
               sinew_plan **plan);

/* Checks the result if there is to be one, and frees the buffers. */
void trial_finish(struct trial *trial, bool has_result);

/* All three, blocking. */
void trial_run(struct trial trial, sinew_comm *comm);
