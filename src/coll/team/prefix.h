/* An exclusive scan within a team. After the round at distance d, a member has combined the 2d - 1
 * before it, with and without its own operand. */
#pragma once

#include "coll/team/team.h"

struct prefix {
    struct team team;
    int distance;
    const char *running; /* with its own: the input, and then `sum` */
    char *sum;
    char *before;
    char *operand;
};

/* The first member gets nothing in `before`. */
void team_scan(struct run *run, struct team team, const char *input, char *before);
