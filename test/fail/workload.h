/* Operations of every kind, each of which checks its own result. */
#pragma once

#include "support/ranks.h"

struct workload {
    sinew_comm *comm;
    int rank;
    int size;
    uint64_t seed; /* the same on all ranks */
    sinew_window *window;
    int64_t increments; /* that this rank has made to the next one's counter */
    uint64_t letters_sent;
    uint64_t letters_handled;
    char *spaces[2]; /* each to send from and receive into: private, and from sinew_alloc() */
    char *send;
    char *recv;
};

/* Collective. It must stay where it is. */
int workload_open(struct workload *workload, sinew_comm *comm, uint64_t seed);

/* Collective: the operation that the seed chooses next. Gives its error, if any. */
int workload_step(struct workload *workload);

/* After an error: marks all buffers, for workload_close() to check that nothing writes to them. */
void workload_seal(struct workload *workload);
void workload_close(struct workload *workload, bool is_sealed);
