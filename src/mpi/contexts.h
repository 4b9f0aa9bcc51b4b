/* Sinew's contexts: one for MPI_COMM_WORLD, and one for each communicator that reaches beyond it.
 * The functions are collective, and return MPI codes. */
#pragma once

#include "util/list.h"

#include <mpi.h>
#include <sinew.h>

struct mpi_context {
    sinew_comm *world;
    MPI_Comm private_comm; /* has the same ranks */
    int64_t birth;         /* by rank 0's clock: an order of closing that all processes share */
    struct list item;
};

int mpi_context_open(MPI_Comm comm, struct mpi_context **context);
int mpi_context_close(struct mpi_context *context);
int mpi_contexts_close(void);
