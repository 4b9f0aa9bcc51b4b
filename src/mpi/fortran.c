/* Open MPI's Fortran bindings call PMPI_, past the bridge, so these stand in for them. mpif.h and
 * both modules pass their arguments alike, but mpi_f08 may leave out the code. */
#include "mpi/calls.h"
#include "mpi/codes.h"
#include "mpi/fortran_calls.h"

#include <stdbool.h>
#include <stdlib.h>

/* An Open MPI with wider INTEGERs keeps its bindings. */
EXPORTED const bool sinew_bridge_takes_fortran = _Generic((MPI_Fint)0, int : true, default : false);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DECLARE_C(name, form, parameters, arguments) int sinew_bridge_##name parameters;
COLLECTIVES(DECLARE_C)
SESSION_CALLS(DECLARE_C)

#define DECLARE(name, c_name, ...)                                                                 \
    EXPORTED void sinew_fortran_##name FORTRAN_PARAMETERS(__VA_ARGS__);
FORTRAN_CALLS(DECLARE)
// NOLINTEND(bugprone-macro-parentheses)

/* Fortran's MPI_IN_PLACE and MPI_BOTTOM are variables. An Open MPI without Fortran may lack them.
 */
extern int mpi_fortran_in_place_ __attribute__((weak));
extern int mpi_fortran_bottom_ __attribute__((weak));

static void *buffer_of(void *buffer)
{
    if (buffer == &mpi_fortran_in_place_) return MPI_IN_PLACE;
    return buffer == &mpi_fortran_bottom_ ? MPI_BOTTOM : buffer;
}

static void report(int *code, int value)
{
    if (code) *code = value;
}

/* The communicator comes last. */
#define FROM_BUFFER(name) buffer_of(name),
#define FROM_ARRAY(name) name,
#define FROM_INT(name) *(int *)(name),
#define FROM_TYPE(name) PMPI_Type_f2c(*(int *)(name)),
#define FROM_OP(name) PMPI_Op_f2c(*(int *)(name)),
#define FROM_COMM(name) PMPI_Comm_f2c(*(int *)(name))
#define CONVERT(kind, name) FROM_##kind(name)

#define DEFINE(name, c_name, ...)                                                                  \
    void sinew_fortran_##name FORTRAN_PARAMETERS(__VA_ARGS__)                                      \
    {                                                                                              \
        report(code, sinew_bridge_##c_name(EACH(CONVERT, __VA_ARGS__)));                           \
    }
PLAIN_FORTRAN_CALLS(DEFINE)

static int count_partners(MPI_Comm comm)
{
    int inter = 0;
    int count = 0;
    PMPI_Comm_test_inter(comm, &inter);
    (inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &count);
    return count;
}

void sinew_fortran_alltoallw(void *send, void *send_counts, void *send_at, void *send_types,
                             void *recv, void *recv_counts, void *recv_at, void *recv_types,
                             void *handle, int *code)
{
    MPI_Comm comm = FROM_COMM(handle);
    int count = count_partners(comm);
    MPI_Datatype *types = calloc(2L * count + 1, sizeof(MPI_Datatype));
    for (int i = 0; types && i < count; i++) {
        types[i] = PMPI_Type_f2c(((int *)recv_types)[i]);
        if (buffer_of(send) != MPI_IN_PLACE)
            types[count + i] = PMPI_Type_f2c(((int *)send_types)[i]);
    }
    report(code, types
                     ? sinew_bridge_Alltoallw(buffer_of(send), send_counts, send_at, types + count,
                                              buffer_of(recv), recv_counts, recv_at, types, comm)
                     : code_raise(comm, MPI_ERR_NO_MEM));
    free(types);
}

void sinew_fortran_init(int *code)
{
    report(code, sinew_bridge_Init(NULL, NULL));
}

void sinew_fortran_init_thread(void *required, void *provided, int *code)
{
    report(code, sinew_bridge_Init_thread(NULL, NULL, *(int *)required, provided));
}

static int release_with(int (*release)(MPI_Comm *comm), int *handle)
{
    MPI_Comm comm = FROM_COMM(handle);
    int code = release(&comm);
    if (code == MPI_SUCCESS) *handle = PMPI_Comm_c2f(comm);
    return code;
}

void sinew_fortran_comm_free(void *handle, int *code)
{
    report(code, release_with(sinew_bridge_Comm_free, handle));
}

void sinew_fortran_comm_disconnect(void *handle, int *code)
{
    report(code, release_with(sinew_bridge_Comm_disconnect, handle));
}
