/* A reduction within a team, in the order of struct pairing whichever way it goes.
 *
 * After the pairs have folded, the leaves meet at distances 1, 2, 4 and on. For small data they
 * swap all of it: recursive doubling. For large data each keeps half of what it had, and the
 * results gather by the same meetings in reverse: recursive halving. With a root, whatever would
 * only lead away from it is left out, and doubling becomes a binomial tree. */
#pragma once

#include "coll/reduction.h"
#include "coll/team/team.h"

struct butterfly {
    struct team team;
    struct pairing pairing;
    int root; /* a place, or EVERYONE */
    int leaf;
    int distance;
    enum { TO_PAIR, CLIMBING, DESCENDING, UNPAIRED } phase;
    bool halves;
    const char *partial; /* the input, and then the result */
    char *result;
    char *operand;

    /* What is arriving in `operand`. */
    enum { NOTHING, FROM_LEFT, FROM_RIGHT } arrival;
    size_t first;
    size_t count;
};

/* Of the call's elements. `result` may be `input`, and away from the root it may be NULL. */
void team_reduce(struct run *run, struct team team, int root, const void *input, void *result);
