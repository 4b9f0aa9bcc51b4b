/* A context that is opened through a communicator of another. */
#include "core/comm.h"
#include "util/error.h"

static int allgather_on(const void *mine, void *all, size_t bytes, void *comm)
{
    return sinew_allgather(comm, mine, all, bytes, NULL);
}

int sinew_config_set_comm(sinew_config *config, sinew_comm *comm)
{
    if (!comm) return fail_no_comm();
    return sinew_config_set_allgather(config, comm->rank, comm->size, allgather_on, comm);
}
