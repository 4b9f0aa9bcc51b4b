/* The Sinew communicator behind each MPI one, made at its first collective. */
#pragma once

#include "mpi/codes.h"
#include "mpi/contexts.h"

#include <stdbool.h>

struct comm {
    sinew_comm *sinew;
    struct mpi_context *context; /* NULL unless it has one to itself */
    int rank;
    int size;
    size_t arrays[]; /* four by rank; MPI allows a communicator one collective at a time */
};

/* NULL outside the session. */
extern struct comm *comm_world __attribute__((visibility("hidden")));

/* Returns an MPI code. */
int comms_open(sinew_comm *world);
void comms_close(void);

struct comm *comm_find_other(MPI_Comm comm);

/* Collective. NULL, on all its ranks alike, if the communicator's calls are to be passed on. */
static inline struct comm *comm_find(MPI_Comm comm)
{
    return likely(comm == MPI_COMM_WORLD) ? comm_world : comm_find_other(comm);
}

/* Lets go of our part, and calls `release` for the rest. */
int comm_release(MPI_Comm *comm, int (*release)(MPI_Comm *comm));

/* The slot of a handle in a table of 256. */
enum { HANDLE_SLOTS = 256 };
static inline size_t slot_of(uintptr_t handle)
{
    return handle * UINT64_C(0x9e3779b97f4a7c15) >> 56;
}
