/* Opens Sinew's context in MPI_Init, and closes it in MPI_Finalize. */
#include "mpi/calls.h"
#include "mpi/comms.h"
#include "mpi/packing.h"
#include "mpi/report.h"
#include "mpi/types.h"

#include <stdlib.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define DECLARE(name, form, parameters, arguments) EXPORTED int sinew_bridge_##name parameters;
SESSION_CALLS(DECLARE)

static int finish(MPI_Comm self, int key, void *value, void *unused)
{
    (void)self, (void)key, (void)value, (void)unused;
    report_print();
    comms_close();
    int code = mpi_contexts_close();
    packing_close();
    types_close();
    return code;
}

/* MPI_Finalize begins by deleting MPI_COMM_SELF's attributes, the first one last. So the context
 * outlasts every callback of the program, in whichever language it finalizes. */
static int finish_with_mpi(void)
{
    int key = MPI_KEYVAL_INVALID;
    int code = PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish, &key, NULL);
    if (code == MPI_SUCCESS) code = PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    return code == MPI_SUCCESS ? PMPI_Comm_free_keyval(&key) : code;
}

static int start(int code)
{
    if (code != MPI_SUCCESS) return code;
    struct mpi_context *context = NULL;
    code = mpi_context_open(MPI_COMM_WORLD, &context);
    if (code == MPI_SUCCESS) code = types_open();
    if (code == MPI_SUCCESS) code = packing_open();
    if (code == MPI_SUCCESS) code = comms_open(context->world);
    if (code == MPI_SUCCESS) code = finish_with_mpi();
    if (code != MPI_SUCCESS) return code_raise(MPI_COMM_WORLD, code);
    report_open(comm_world->rank);
    return code;
}

/* MPI may start libfabric, which reads its options only once. Of those that the transport would
 * set, these keep a finished collective's data from waiting for the rank's next one. */
static void prepare_libfabric(void)
{
    setenv("FI_TCP_STAGING_SBUF_SIZE", "0", false);
    setenv("FI_NET_STAGING_SBUF_SIZE", "0", false);
}

int sinew_bridge_Init(int *argc, char ***argv)
{
    prepare_libfabric();
    return start(PMPI_Init(argc, argv));
}

int sinew_bridge_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    prepare_libfabric();
    return start(PMPI_Init_thread(argc, argv, required, provided));
}

int sinew_bridge_Comm_free(MPI_Comm *comm)
{
    return comm_release(comm, PMPI_Comm_free);
}

int sinew_bridge_Comm_disconnect(MPI_Comm *comm)
{
    return comm_release(comm, PMPI_Comm_disconnect);
}
