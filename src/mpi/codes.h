/* From Sinew's results to MPI's codes and error handlers. */
#pragma once

#include "util/compiler.h"

#include <mpi.h>
#include <sinew.h>

/* Calls the error handler, and returns `code` if that does. */
COLD int code_raise(MPI_Comm comm, int code);

/* Prints Sinew's account, for which MPI's codes have no room, and gives the nearest of them. */
COLD int code_of_failure(int result);

static inline int code_of(int result)
{
    return likely(result == SINEW_OK) ? MPI_SUCCESS : code_of_failure(result);
}
