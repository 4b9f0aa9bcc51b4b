/* Opens Sinew's context in MPI_Init, and closes it in MPI_Finalize. */
#include "mpi/calls.h"
#include "mpi/comms.h"
#include "mpi/packing.h"
#include "mpi/report.h"
#include "mpi/types.h"

#include <limits.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define DECLARE(name, form, parameters, arguments) EXPORTED int sinew_bridge_##name parameters;
SESSION_CALLS(DECLARE)

static MPI_Comm private_world;

static int allgather(const void *mine, void *all, size_t bytes, void *unused)
{
    (void)unused;
    if (bytes > INT_MAX) return MPI_ERR_COUNT;
    return PMPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, private_world);
}

/* Another rank may need this one's part in a send before it can come to the collective. This runs
 * only in a thread that is inside an MPI call, so it suits every thread level. */
static void keep_mpi_moving(void *unused)
{
    (void)unused;
    PMPI_Iprobe(MPI_ANY_SOURCE, 0, private_world, &(int){0}, MPI_STATUS_IGNORE);
}

static int join(sinew_comm **world)
{
    int rank = 0;
    int size = 0;
    PMPI_Comm_rank(private_world, &rank);
    PMPI_Comm_size(private_world, &size);
    sinew_config *config = NULL;
    int result = sinew_config_create(&config);
    if (result == SINEW_OK)
        result = sinew_config_set_allgather(config, rank, size, allgather, NULL);
    if (result == SINEW_OK) result = sinew_config_set_idle(config, keep_mpi_moving, NULL);
    if (result == SINEW_OK) result = sinew_init(config, world);
    sinew_config_free(config);
    return code_of(result);
}

static int finish(MPI_Comm self, int key, void *world, void *unused)
{
    (void)self, (void)key, (void)unused;
    report_print();
    comms_close();
    int code = code_of(sinew_finalize(world));
    packing_close();
    types_close();
    PMPI_Comm_free(&private_world);
    return code;
}

/* MPI_Finalize begins by deleting MPI_COMM_SELF's attributes, the first one last. So the context
 * outlasts every callback of the program, in whichever language it finalizes. */
static int finish_with_mpi(sinew_comm *world)
{
    int key = MPI_KEYVAL_INVALID;
    int code = PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish, &key, NULL);
    if (code == MPI_SUCCESS) code = PMPI_Comm_set_attr(MPI_COMM_SELF, key, world);
    return code == MPI_SUCCESS ? PMPI_Comm_free_keyval(&key) : code;
}

static int start(int code)
{
    if (code != MPI_SUCCESS) return code;
    sinew_comm *world = NULL;
    code = PMPI_Comm_dup(MPI_COMM_WORLD, &private_world);
    if (code == MPI_SUCCESS) code = join(&world);
    if (code == MPI_SUCCESS) code = types_open();
    if (code == MPI_SUCCESS) code = packing_open();
    if (code == MPI_SUCCESS) code = comms_open(world);
    if (code == MPI_SUCCESS) code = finish_with_mpi(world);
    if (code != MPI_SUCCESS) return comm_raise(MPI_COMM_WORLD, code);
    report_open(sinew_rank(world));
    return code;
}

int sinew_bridge_Init(int *argc, char ***argv)
{
    return start(PMPI_Init(argc, argv));
}

int sinew_bridge_Init_thread(int *argc, char ***argv, int required, int *provided)
{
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
