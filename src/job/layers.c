#include "job/layers.h"

#include "coll/alltoall/alltoall.h"
#include "coll/bcast/multicast.h"
#include "coll/host/board.h"
#include "coll/host/bulletin.h"
#include "coll/plan.h"
#include "p2p/active.h"
#include "p2p/arrival.h"
#include "stream/streams.h"

int layers_build(struct context *context, const peer_id *members, int size, sinew_comm **built)
{
    sinew_comm *comm = NULL;
    int result = comm_create(context, members, size, &comm);
    if (result != SINEW_OK) return result;
    result = matchers_create(comm);
    if (result == SINEW_OK) result = collectives_create(comm);
    if (result == SINEW_OK) result = board_create(comm);
    if (result == SINEW_OK) result = bulletin_create(comm);
    if (result == SINEW_OK) result = alltoall_create(comm);
    if (result == SINEW_OK)
        *built = comm;
    else
        layers_destroy(comm);
    return result;
}

void layers_detach(sinew_comm *comm)
{
    plans_destroy(comm);
    multicast_detach(comm);
    streams_forget(comm);
    if (comm->context->state != PEER_OPEN) return;
    bulletin_detach(comm);
    board_detach(comm);
    arrivals_refuse_all(comm);
    active_forget(comm);
}

void layers_destroy(sinew_comm *comm)
{
    alltoall_destroy(comm);
    bulletin_destroy(comm);
    board_destroy(comm);
    collectives_destroy(comm);
    matchers_destroy(comm);
    comm_destroy(comm);
}
