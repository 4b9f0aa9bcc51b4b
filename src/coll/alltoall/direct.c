#include "coll/alltoall/direct.h"

static bool goes_by_message(const sinew_comm *comm, int rank)
{
    const struct placement *placement = &comm->collectives->placement;
    return !workspace_of(comm)->has_board || placement->host_of[rank] != placement->host;
}

static void expect_if_direct(struct alltoall *alltoall, int rank)
{
    const sinew_comm *comm = alltoall->collective.comm;
    struct workspace *workspace = workspace_of(comm);
    struct correspondent *from = &workspace->correspondents[rank];
    bool is_direct = from->is_heard || alltoall->has_manifest
                         ? from->comes_direct
                         : alltoall->receive.bytes[rank] > workspace->relay_max;
    if (!is_direct || from->is_expected || !goes_by_message(comm, rank)) return;
    from->is_expected = true;
    flight_receive_buffer(&alltoall->direct, CHANNEL_DATA, rank,
                          block_of(&alltoall->receive, rank));
}

bool direct_step(struct alltoall *alltoall)
{
    const sinew_comm *comm = alltoall->collective.comm;
    const struct workspace *workspace = workspace_of(comm);
    struct flight *flight = &alltoall->direct;
    unsigned window = workspace->choice.window;
    bool has_places = !alltoall->inbox || alltoall->has_manifest;
    while (has_places && alltoall->next_receive < comm->size && flight->receives < window)
        expect_if_direct(alltoall, ring_step(comm->rank, -alltoall->next_receive++, comm->size));
    while (alltoall->next_send < comm->size && flight->sends < window) {
        int to = ring_step(comm->rank, alltoall->next_send++, comm->size);
        if (workspace->correspondents[to].goes_direct && goes_by_message(comm, to))
            flight_send_buffer(flight, CHANNEL_DATA, to, block_of(&alltoall->send, to));
    }
    return flight_has_landed(flight);
}

void direct_catch_up(struct alltoall *alltoall)
{
    const sinew_comm *comm = alltoall->collective.comm;
    /* Whatever the window: the senders of later blocks may be waiting for these to go first. */
    for (int distance = 1; distance < alltoall->next_receive; distance++) {
        int rank = ring_step(comm->rank, -distance, comm->size);
        const struct correspondent *from = &workspace_of(comm)->correspondents[rank];
        if (from->comes_direct)
            expect_if_direct(alltoall, rank);
        else if (unlikely(from->is_expected))
            flight_withdraw(&alltoall->direct, CHANNEL_DATA, rank);
    }
}
