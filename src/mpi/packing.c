#include "mpi/packing.h"

#include "util/compiler.h"

#include <limits.h>
#include <pthread.h>

static MPI_Comm private_self;

int packing_open(void)
{
    int code = PMPI_Comm_dup(MPI_COMM_SELF, &private_self);
    return code == MPI_SUCCESS ? PMPI_Comm_set_errhandler(private_self, MPI_ERRORS_RETURN) : code;
}

void packing_close(void)
{
    PMPI_Comm_free(&private_self);
}

/* One type for `count` of `element`, which may be more than an int holds. */
static int make_array(MPI_Count count, MPI_Datatype element, MPI_Datatype *array)
{
    enum { CHUNK = 1 << 30 };
    MPI_Aint extent = 0;
    MPI_Datatype parts[] = {MPI_DATATYPE_NULL, element};
    int code = PMPI_Type_get_extent(element, &(MPI_Aint){0}, &extent);
    if (code == MPI_SUCCESS) code = PMPI_Type_contiguous(count < CHUNK ? 0 : CHUNK, element, parts);
    if (code != MPI_SUCCESS) return code;
    int lengths[] = {(int)(count / CHUNK), (int)(count % CHUNK)};
    MPI_Aint starts[] = {0, (count - lengths[1]) * extent};
    code = PMPI_Type_create_struct(2, lengths, starts, parts, array);
    PMPI_Type_free(parts);
    return code == MPI_SUCCESS ? PMPI_Type_commit(array) : code;
}

/* MPI_Pack counts bytes in an int, and MPICH's refuses MPI_BOTTOM. A message has neither limit. */
static COLD int copy_by_message(enum direction direction, void *typed, MPI_Count count,
                                MPI_Datatype type, void *packed, size_t bytes)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* or threads could swap messages */
    void *buffers[] = {[PACK] = typed, [UNPACK] = packed};
    MPI_Datatype types[] = {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL};
    int code = make_array(count, type, &types[PACK]);
    if (code == MPI_SUCCESS) code = make_array((MPI_Count)bytes, MPI_PACKED, &types[UNPACK]);
    pthread_mutex_lock(&lock);
    if (code == MPI_SUCCESS)
        code = PMPI_Sendrecv(buffers[direction], 1, types[direction], 0, 0, buffers[!direction], 1,
                             types[!direction], 0, 0, private_self, MPI_STATUS_IGNORE);
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i] != MPI_DATATYPE_NULL) PMPI_Type_free(&types[i]);
    return code;
}

int packing_copy(enum direction direction, void *typed, MPI_Count count, MPI_Datatype type,
                 void *packed, size_t bytes)
{
    if (!bytes) return MPI_SUCCESS;
    if (bytes > INT_MAX || typed == MPI_BOTTOM)
        return copy_by_message(direction, typed, count, type, packed, bytes);
    return direction == PACK
               ? PMPI_Pack(typed, (int)count, type, packed, (int)bytes, &(int){0}, private_self)
               : PMPI_Unpack(packed, (int)bytes, &(int){0}, typed, (int)count, type, private_self);
}
