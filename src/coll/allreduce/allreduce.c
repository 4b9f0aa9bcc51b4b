/* Recursive doubling among a power of two of the ranks. Each of the others hands its input to a
 * neighbour and gets the result back. The lower rank's operand is always on the left, so every rank
 * computes the same bits. */
#include "coll/messages.h"
#include "coll/reduction.h"
#include "core/buffer.h"

#include <stdlib.h>

struct allreduce {
    struct collective collective;
    struct flight flight;
    const void *partial; /* the input, then `recv` */
    void *recv;
    size_t count;
    struct reduction reduction;
    enum { TO_FOLD, DOUBLING, UNFOLDED } phase;
    int distance;
    int partner; /* whose operand is arriving, or -1 */
    void *large_operand;
    char small_operand[256];
};

static size_t bytes_of(const struct allreduce *state)
{
    return state->count * state->reduction.element_bytes;
}

static void *operand_of(struct allreduce *state)
{
    return state->large_operand ? state->large_operand : state->small_operand;
}

static void expect_operand(struct allreduce *state, int partner)
{
    state->partner = partner;
    flight_receive(&state->flight, CHANNEL_DATA, partner, operand_of(state), bytes_of(state));
}

static void combine_operand(struct allreduce *state)
{
    bool is_left = state->collective.comm->rank < state->partner;
    if (!collective_has_failed(&state->collective))
        state->reduction.combine(state->recv, is_left ? state->partial : operand_of(state),
                                 is_left ? operand_of(state) : state->partial, state->count);
    state->partial = state->recv;
    state->partner = -1;
}

static void advance(struct allreduce *state)
{
    struct collective *collective = &state->collective;
    int rank = collective->comm->rank;
    int doublers = 1 << (31 - __builtin_clz(collective->comm->size));
    int pairs = collective->comm->size - doublers;
    bool is_paired = rank < 2 * pairs;
    if (state->phase == TO_FOLD) {
        state->phase = is_paired && rank % 2 ? UNFOLDED : DOUBLING;
        if (state->phase == UNFOLDED) {
            /* In place, the result arrives only after the neighbour has read all of the input. */
            flight_send(&state->flight, CHANNEL_DATA, rank - 1, state->partial, bytes_of(state));
            flight_receive(&state->flight, CHANNEL_DATA, rank - 1, state->recv, bytes_of(state));
        } else if (is_paired) {
            expect_operand(state, rank + 1);
        }
    } else if (state->distance < doublers) {
        int other = (is_paired ? rank / 2 : rank - pairs) ^ state->distance;
        int partner = other < pairs ? 2 * other : other + pairs;
        flight_send(&state->flight, CHANNEL_DATA, partner, state->partial, bytes_of(state));
        expect_operand(state, partner);
        state->distance *= 2;
    } else {
        if (state->partial != state->recv) copy_bytes(state->recv, state->partial, bytes_of(state));
        if (is_paired)
            flight_send(&state->flight, CHANNEL_DATA, rank + 1, state->recv, bytes_of(state));
        state->phase = UNFOLDED;
    }
}

static bool step(struct collective *collective)
{
    struct allreduce *state = (struct allreduce *)collective;
    state->flight.collective = collective;
    if (state->phase == TO_FOLD && bytes_of(state) > sizeof state->small_operand) {
        state->large_operand = malloc(bytes_of(state));
        if (!state->large_operand) {
            flight_fail_memory(&state->flight);
            state->count = 0;
        }
    }
    while (flight_has_landed(&state->flight)) {
        if (state->partner >= 0) combine_operand(state);
        if (state->phase == UNFOLDED) {
            free(state->large_operand);
            return true;
        }
        advance(state);
    }
    return false;
}

int sinew_allreduce(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                    sinew_op op, sinew_request **request)
{
    if (request) *request = NULL;
    if (!comm) return fail_no_comm();
    uint64_t signature = reduction_signature(COLLECTIVE_ALLREDUCE, type, op);
    struct allreduce state = {collective_of(comm, step, signature),
                              .flight.relays = true,
                              .partial = send == SINEW_IN_PLACE ? recv : send,
                              .recv = recv,
                              .count = count,
                              .distance = 1,
                              .partner = -1};
    int result = reduction_find(type, op, &state.reduction);
    if (result != SINEW_OK) return result;
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, state.reduction.element_bytes, &bytes)) bytes = SIZE_MAX;
    result = buffer_check("send", send, bytes);
    if (result == SINEW_OK) result = buffer_check("receive", recv, bytes);
    if (result != SINEW_OK) return result;
    return collective_post(&state.collective, sizeof state, request);
}
