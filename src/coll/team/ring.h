/* An allgather round the ring of hosts' leaders, in place. With Bruck's rounds, a leader that holds
 * d hosts' blocks from its own on passes them d places back. For large blocks it passes one host's
 * at a time to the place before it, which keeps each link to one stream. */
#pragma once

#include "coll/team/team.h"

struct ring {
    struct team team;
    int held;
    bool doubles;
};

/* For the blocks in `run->ordered`, which are packed host by host. */
void team_allgather(struct run *run, struct team team);
