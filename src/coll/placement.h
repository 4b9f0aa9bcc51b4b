/* Which of a communicator's ranks share memory. Ranks may be spread over hosts in any way. */
#pragma once

#include "core/comm.h"

struct placement {
    int host_count;
    int host;          /* this rank's; hosts are numbered in the order of their first ranks */
    int local_size;    /* the ranks on it, */
    int local_rank;    /* and this one's place among them */
    int smallest_size; /* of any host */
    int largest_size;
    bool is_in_order;   /* each host has a run of ranks */
    int *local_rank_of; /* by rank */
    int *host_of;       /* by rank */
    int *ranks;         /* all of them, by host and then by rank */
    int *first;         /* by host, and one more: where its ranks begin in `ranks` */
};

int placement_init(struct placement *placement, const sinew_comm *comm);
void placement_destroy(struct placement *placement);

static inline int placement_size(const struct placement *placement, int host)
{
    return placement->first[host + 1] - placement->first[host];
}

static inline const int *placement_ranks(const struct placement *placement, int host)
{
    return placement->ranks + placement->first[host];
}

/* `distance` places on round a ring of `size`, where -size <= distance <= size. */
static inline int ring_step(int place, int distance, int size)
{
    int to = place + distance;
    return to >= size ? to - size : to < 0 ? to + size : to;
}
