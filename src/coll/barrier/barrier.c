/* Dissemination: after the round at distance d, a rank has heard from the 2d ranks before it. */
#include "coll/messages.h"
#include "util/error.h"

struct barrier {
    struct collective collective;
    int distance;
};

static bool step(struct collective *collective)
{
    struct barrier *state = (struct barrier *)collective;
    const sinew_comm *comm = collective->comm;
    for (; collective_is_settled(collective); state->distance *= 2) {
        if (state->distance >= comm->size) return true;
        collective_send(collective, CHANNEL_DATA,
                        ring_step(comm->rank, state->distance, comm->size), NULL, 0);
        collective_receive(collective, CHANNEL_DATA,
                           ring_step(comm->rank, -state->distance, comm->size), NULL, 0);
    }
    return false;
}

int sinew_barrier(sinew_comm *comm, sinew_request **request)
{
    if (request) *request = NULL;
    if (!comm) return fail_no_comm();
    struct barrier state = {{comm, step, COLLECTIVE_BARRIER, .relays = true}, .distance = 1};
    return collective_post(&state.collective, sizeof state, request);
}
