/* Movements along a tree of any radix. Each subtree is a run of places, headed by the root if it is
 * among them and else by the first. A member that has finished may still be sending, which the run
 * waits for at its end. */
#pragma once

#include "coll/team/team.h"

struct tree {
    struct team team;
    int root;  /* a place */
    int radix; /* 1 for a chain round the ring of places */
    char *data;
    size_t bytes; /* of a broadcast, or else of each rank's block */
    size_t segment;
    size_t expected; /* received, or on its way */
    size_t sent;
};

struct subtree {
    int head;
    int first;
    int end;
};

void team_broadcast(struct run *run, struct team team, int root, void *data, size_t bytes);

/* In place of that movement, for one segment: sends `data` to the children now. */
void team_pass_on(struct run *run, void *data);

/* These serve a team of leaders that has a root, with a block for each rank. A leader holds those
 * of its subtree's hosts, host by host, in `data`. */
struct subtree team_subtree(const struct run *run, const struct team *team, size_t bytes_each);
void team_gather(struct run *run, struct team team, void *data, size_t bytes_each);
void team_scatter(struct run *run, struct team team, const void *data, size_t bytes_each);
