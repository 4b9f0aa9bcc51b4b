/* An exclusive scan within a team. After the round at distance d, a member has combined the 2d - 1
 * before it, with and without its own operand. */
#pragma once

#include "coll/team/team.h"

struct prefix {
    struct team team;
    int distance;
    char *running;
    char *before;
    char *operand;
};

/* `running` has this member's operand, and is overwritten. The first gets nothing in `before`. */
void team_scan(struct run *run, struct team team, char *running, char *before);
