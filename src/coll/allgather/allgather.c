/* Bruck's rounds, in place: a rank that holds d blocks from its own on passes them d ranks back. */
#include "coll/messages.h"
#include "core/buffer.h"

struct allgather {
    struct collective collective;
    struct flight flight;
    const void *send;
    char *recv;
    size_t bytes_each;
    int held; /* 0 before the first step */
};

static char *block(const struct allgather *state, int rank)
{
    return state->bytes_each ? state->recv + rank * state->bytes_each : NULL;
}

/* Blocks that wrap round the end of the buffer make two messages. */
static void move_blocks(struct allgather *state, bool sending, int rank, int first, int count)
{
    struct collective *collective = &state->collective;
    for (; count > 0; first = 0) {
        int run = (int)min_size(count, collective->comm->size - first);
        size_t bytes = run * state->bytes_each;
        if (sending)
            flight_send(&state->flight, CHANNEL_DATA, rank, block(state, first), bytes);
        else
            flight_receive(&state->flight, CHANNEL_DATA, rank, block(state, first), bytes);
        count -= run;
    }
}

static bool step(struct collective *collective)
{
    struct allgather *state = (struct allgather *)collective;
    state->flight.collective = collective;
    const sinew_comm *comm = collective->comm;
    if (!state->held) {
        if (state->send != SINEW_IN_PLACE && state->bytes_each)
            memmove(block(state, comm->rank), state->send, state->bytes_each);
        state->held = 1;
    }
    while (flight_has_landed(&state->flight)) {
        if (state->held == comm->size) return true;
        int count = (int)min_size(state->held, comm->size - state->held);
        int from = ring_step(comm->rank, state->held, comm->size);
        move_blocks(state, true, ring_step(comm->rank, -state->held, comm->size), comm->rank,
                    count);
        move_blocks(state, false, from, from, count);
        state->held += count;
    }
    return false;
}

int sinew_allgather(sinew_comm *comm, const void *send, void *recv, size_t bytes_each,
                    sinew_request **request)
{
    if (request) *request = NULL;
    if (!comm) return fail_no_comm();
    size_t total = 0;
    if (__builtin_mul_overflow(bytes_each, comm->size, &total)) total = SIZE_MAX;
    int result = buffer_check("send", send, bytes_each);
    if (result == SINEW_OK) result = buffer_check("receive", recv, total);
    if (result != SINEW_OK) return result;
    struct allgather state = {collective_of(comm, step, COLLECTIVE_ALLGATHER),
                              .flight.relays = true, .send = send, .recv = recv,
                              .bytes_each = bytes_each};
    return collective_post(&state.collective, sizeof state, request);
}
