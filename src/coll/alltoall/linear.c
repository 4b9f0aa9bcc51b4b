/* Linear: every block goes direct, even an empty one, whose receiver may be expecting more. Only an
 * inbox needs a manifest, which is the sizes routed as ParLogNa routes them. */
#include "coll/alltoall/state.h"

static void begin(struct alltoall *alltoall)
{
    const sinew_comm *comm = alltoall->collective.comm;
    struct workspace *workspace = workspace_of(comm);
    workspace->relay_max = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        struct correspondent *other = &workspace->correspondents[rank];
        other->goes_direct = !alltoall->inbox || alltoall->send.bytes[rank];
        other->is_heard = other->comes_direct = !alltoall->inbox;
    }
    if (alltoall->inbox) parlogna_algorithm.begin(alltoall);
}

static bool step(struct alltoall *alltoall)
{
    return !alltoall->inbox || parlogna_algorithm.step(alltoall);
}

static int create(sinew_comm *comm)
{
    return parlogna_algorithm.create(comm);
}

static void destroy(sinew_comm *comm)
{
    parlogna_algorithm.destroy(comm);
}

const struct algorithm linear_algorithm = {create, destroy, .begin = begin, .step = step};
