#include "core/comm.h"

#include "util/error.h"

#include <stdlib.h>

int comm_create_world(struct context *context, sinew_comm **created)
{
    sinew_comm *comm = calloc(1, sizeof *comm);
    if (!comm) return fail_memory("a communicator");
    comm->context = context;
    comm->rank = (int)context->self;
    comm->size = (int)context->peer_count;
    comm->origin = route_origin(comm->id, comm->rank);
    list_append(&context->comms, &comm->link);
    *created = comm;
    return SINEW_OK;
}

void comm_destroy(sinew_comm *comm)
{
    list_remove(&comm->link);
    free(comm->handlers);
    free(comm->members);
    free(comm);
}

int comm_rank_of(const sinew_comm *comm, peer_id id)
{
    if (!comm->members) return id < (peer_id)comm->size ? (int)id : -1;
    for (int rank = 0; rank < comm->size; rank++)
        if (comm->members[rank] == id) return rank;
    return -1;
}

int sinew_rank(const sinew_comm *comm)
{
    return comm ? comm->rank : fail_no_comm();
}

int sinew_size(const sinew_comm *comm)
{
    return comm ? comm->size : fail_no_comm();
}
