/* Reductions over more than one host, or without a bulletin. */
#pragma once

#include "coll/shares.h"

struct run;

struct across {
    struct shares shares;
    struct sums sums;
    size_t share;  /* the one under way, where they go one by one */
    bool is_flat;  /* all ranks count as hosts */
    bool delivers; /* the parts of a reduce-scatter go straight to their ranks */
};

/* The first stage, which chooses the rest. */
void reduce_across_hosts(struct run *run);
