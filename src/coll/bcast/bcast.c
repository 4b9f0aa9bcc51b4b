/* A binomial tree: counted from the root, a rank's parent is itself less its lowest set bit. */
#include "coll/messages.h"
#include "core/buffer.h"

struct bcast {
    struct collective collective;
    struct flight flight;
    void *data;
    size_t bytes;
    int root;
    enum { TO_RECEIVE, TO_SEND, SENT } phase;
};

static bool step(struct collective *collective)
{
    struct bcast *state = (struct bcast *)collective;
    state->flight.collective = collective;
    const sinew_comm *comm = collective->comm;
    int place = ring_step(comm->rank, -state->root, comm->size);
    int span = place ? place & -place : 1 << 30;
    if (state->phase == TO_RECEIVE) {
        if (place)
            flight_receive(&state->flight, CHANNEL_DATA, ring_step(comm->rank, -span, comm->size),
                           state->data, state->bytes);
        state->phase = TO_SEND;
    }
    if (state->phase == TO_SEND && flight_has_landed(&state->flight)) {
        for (int distance = span / 2; distance > 0; distance /= 2)
            if (place + distance < comm->size)
                flight_send(&state->flight, CHANNEL_DATA,
                            ring_step(comm->rank, distance, comm->size), state->data, state->bytes);
        state->phase = SENT;
    }
    return flight_has_landed(&state->flight);
}

int sinew_bcast(sinew_comm *comm, void *data, size_t bytes, int root, sinew_request **request)
{
    if (request) *request = NULL;
    if (!comm) return fail_no_comm();
    if (!comm_has_rank(comm, root)) return fail_rank(comm, "the root", root);
    int result = buffer_check("broadcast", data, bytes);
    if (result != SINEW_OK) return result;
    struct bcast state = {collective_of(comm, step, COLLECTIVE_BCAST | (uint64_t)root << 8),
                          .flight.relays = true, .data = data, .bytes = bytes, .root = root};
    return collective_post(&state.collective, sizeof state, request);
}
