/* A reduction within a team, in the order of struct pairing whichever way it goes.
 *
 * After the pairs have folded, the leaves meet at distances 1, 2, 4 and on. For small data they
 * swap all of it: recursive doubling. For large data each keeps half of what it had, and the
 * results gather by the same meetings in reverse: recursive halving. With a root, whatever would
 * only lead away from it is left out, and doubling becomes a binomial tree. */
#pragma once

#include "coll/reduction.h"
#include "coll/shares.h"
#include "coll/team/team.h"

struct butterfly {
    struct team team;
    struct pairing pairing;
    int root; /* a place, EVERYONE or NOBODY */
    int leaf;
    int distance;
    enum { TO_PAIR, CLIMBING, DESCENDING, UNPAIRED } phase;
    bool halves;
    size_t count;
    const char *partial; /* the input, and then the result */
    char *result;

    /* What is arriving in the run's `operand`. */
    enum { NOTHING, FROM_LEFT, FROM_RIGHT } arrival;
    struct window arriving;
};

/* `result` may be `input`, and away from the root it may be NULL. With NOBODY for a root, it ends
 * when the first member of each leaf has its part. So many `teams` share each host's link. */
void team_reduce(struct run *run, struct team team, int root, const void *input, void *result,
                 size_t count, int teams);

/* The elements that a leaf holds after halving at the meetings below `distance`. */
struct window butterfly_part(size_t count, int leaf, int distance);
