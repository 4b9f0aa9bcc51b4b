#include "mpi/codes.h"

#include <stdio.h>

int code_raise(MPI_Comm comm, int code)
{
    PMPI_Comm_call_errhandler(comm, code);
    return code;
}

int code_of_failure(int result)
{
    fprintf(stderr, "sinew: %s\n", sinew_last_error());
    switch (result) {
    case SINEW_ERR_ARGUMENT:
        return MPI_ERR_ARG;
    case SINEW_ERR_MEMORY:
        return MPI_ERR_NO_MEM;
    case SINEW_ERR_MISMATCH:
        return MPI_ERR_TRUNCATE;
    default:
        return MPI_ERR_OTHER;
    }
}
