/* Has MPI copy typed data to and from plain bytes, of any length. */
#pragma once

#include <mpi.h>
#include <stddef.h>

enum direction { PACK, UNPACK };

/* These return MPI codes. */
int packing_open(void);
int packing_copy(enum direction direction, void *typed, MPI_Count count, MPI_Datatype type,
                 void *packed, size_t bytes);
void packing_close(void);
