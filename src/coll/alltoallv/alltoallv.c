/* The non-uniform all-to-all: through the board inside a host, by a sliding window between hosts.
 */
#include "coll/host/exchange.h"
#include "coll/messages.h"
#include "core/buffer.h"

#include <limits.h>
#include <stdlib.h>

struct blocks {
    char *base;
    const size_t *bytes;
    const size_t *offsets; /* NULL until the first step, if packed */
};

struct alltoallv {
    struct collective collective;
    struct blocks send;
    struct blocks receive;
    void *copy; /* of the input, if in place */
    bool has_begun;
    bool uses_board;
    struct host_exchange host;
    int next_send; /* distances round the ring of ranks */
    int next_receive;
    size_t arrays[]; /* the caller's, if it does not wait */
};

static char *block(const struct blocks *blocks, int rank)
{
    return blocks->bytes[rank] ? blocks->base + blocks->offsets[rank] : NULL;
}

static char *place(struct alltoallv *state, int source, size_t bytes)
{
    size_t expected = state->receive.bytes[source];
    if (likely(bytes == expected)) return block(&state->receive, source);
    collective_fail_size(&state->collective, source, bytes, expected);
    return NULL;
}

static char *place_local(struct collective *collective, const struct lane *lane, size_t bytes)
{
    return place((struct alltoallv *)collective, lane->rank, bytes);
}

static bool goes_by_message(const struct alltoallv *state, int rank)
{
    const struct placement *placement = &state->collective.comm->collectives->placement;
    return !state->uses_board || placement->host_of[rank] != placement->host;
}

/* Empty blocks travel too: only so can a receiver that expects more find out. */
static bool slide_window(struct alltoallv *state)
{
    struct collective *collective = &state->collective;
    const sinew_comm *comm = collective->comm;
    unsigned window = comm->context->settings.alltoallv_window;
    if (!window) window = UINT_MAX;
    while (state->next_receive < comm->size && collective->receives < window) {
        int from = ring_step(comm->rank, -state->next_receive++, comm->size);
        if (goes_by_message(state, from))
            collective_receive(collective, CHANNEL_DATA, from, block(&state->receive, from),
                               state->receive.bytes[from]);
    }
    while (state->next_send < comm->size && collective->sends < window) {
        int to = ring_step(comm->rank, state->next_send++, comm->size);
        if (goes_by_message(state, to))
            collective_send(collective, CHANNEL_DATA, to, block(&state->send, to),
                            state->send.bytes[to]);
    }
    return collective_is_settled(collective);
}

static void pack_offsets(struct blocks *blocks, size_t *offsets, int size)
{
    if (blocks->offsets) return;
    size_t offset = 0;
    for (int rank = 0; rank < size; offset += blocks->bytes[rank++]) offsets[rank] = offset;
    blocks->offsets = offsets;
}

static void begin(struct alltoallv *state)
{
    const sinew_comm *comm = state->collective.comm;
    struct collectives *collectives = comm->collectives;
    struct board *board = collectives->board;
    pack_offsets(&state->send, collectives->offsets, comm->size);
    pack_offsets(&state->receive, collectives->offsets + comm->size, comm->size);
    state->has_begun = true;
    state->uses_board = board->state != BOARD_ABSENT;
    if (state->uses_board) {
        for (struct lane *lane = board->lanes; lane < board->lanes + board->lane_count; lane++) {
            lane->source = block(&state->send, lane->rank);
            lane->source_bytes = state->send.bytes[lane->rank];
        }
        state->host.collective = &state->collective;
        state->host.place = place_local;
        host_exchange_begin(&state->host);
    }
    bool is_all_local = state->uses_board && collectives->placement.host_count == 1;
    state->next_send = state->next_receive = is_all_local ? comm->size : 1;
    if (!is_all_local) slide_window(state);

    size_t bytes = state->send.bytes[comm->rank];
    char *own = place(state, comm->rank, bytes);
    if (own) copy_bytes(own, block(&state->send, comm->rank), bytes);
}

static bool step(struct collective *collective)
{
    struct alltoallv *state = (struct alltoallv *)collective;
    if (!state->has_begun) {
        if (!board_prepare(collective)) return false;
        begin(state);
    }
    bool is_host_done = !state->uses_board || host_exchange_step(&state->host);
    if (!slide_window(state) || !is_host_done) return false;
    if (unlikely(state->copy)) free(state->copy);
    return true;
}

static COLD int explain_bad_blocks(const char *role, const struct blocks *blocks, int size)
{
    if (!blocks->bytes) return fail(SINEW_ERR_ARGUMENT, "the array of %s sizes is NULL", role);
    size_t end = 0;
    for (int rank = 0; rank < size; rank++) {
        size_t bytes = blocks->bytes[rank];
        size_t offset = blocks->offsets ? blocks->offsets[rank] : end;
        if (!bytes) continue;
        if (__builtin_add_overflow(offset, bytes, &end) || end > PTRDIFF_MAX)
            return fail(
                SINEW_ERR_ARGUMENT,
                "the %s block for rank %d, of %zu bytes at offset %zu, ends beyond any memory",
                role, rank, bytes, offset);
        if (!blocks->base) return buffer_check(role, NULL, bytes);
    }
    return SINEW_OK;
}

static inline int check_blocks(const char *role, const struct blocks *blocks, int size)
{
    if (unlikely(!blocks->bytes || !blocks->base)) return explain_bad_blocks(role, blocks, size);
    size_t all = 0;
    const size_t *offsets = blocks->offsets ? blocks->offsets : blocks->bytes;
    for (int rank = 0; rank < size; rank++) all |= blocks->bytes[rank] | offsets[rank];
    return likely(all >> 40 == 0) ? SINEW_OK : explain_bad_blocks(role, blocks, size);
}

static int copy_input(struct alltoallv *state, int size)
{
    struct blocks *send = &state->send;
    size_t total = 0;
    for (int rank = 0; rank < size; rank++)
        if (__builtin_add_overflow(total, send->bytes[rank], &total)) total = SIZE_MAX;
    char *copy = total < PTRDIFF_MAX ? malloc(total + 1) : NULL;
    if (!copy) return fail_memory("the input of an all-to-all in place");
    size_t at = 0;
    for (int rank = 0; rank < size; at += send->bytes[rank++])
        if (send->bytes[rank])
            memcpy(copy + at, send->base + (send->offsets ? send->offsets[rank] : at),
                   send->bytes[rank]);
    *send = (struct blocks){copy, send->bytes, NULL};
    state->copy = copy;
    return SINEW_OK;
}

static int start(const struct alltoallv *model, sinew_request **request)
{
    size_t size = model->collective.comm->size;
    struct alltoallv *state = malloc(sizeof *state + 4 * size * sizeof(size_t));
    if (!state) {
        free(model->copy);
        return fail_memory("a collective");
    }
    *state = *model;
    const size_t **arrays[] = {&state->send.bytes, &state->send.offsets, &state->receive.bytes,
                               &state->receive.offsets};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        if (*arrays[i])
            *arrays[i] = memcpy(state->arrays + i * size, *arrays[i], size * sizeof(size_t));
    return collective_start(&state->collective, request);
}

int sinew_alltoallv(sinew_comm *comm, const void *send, const size_t *send_bytes,
                    const size_t *send_offsets, void *recv, const size_t *recv_bytes,
                    const size_t *recv_offsets, sinew_request **request)
{
    if (request) *request = NULL;
    if (unlikely(!comm)) return fail_no_comm();
    bool in_place = send == SINEW_IN_PLACE;
    struct alltoallv state;
    state.collective.comm = comm;
    state.collective.step = step;
    state.collective.signature = COLLECTIVE_ALLTOALLV;
    state.collective.relays = state.collective.moved = state.has_begun = false;
    state.send = (struct blocks){in_place ? recv : (char *)send, send_bytes, send_offsets};
    state.receive = (struct blocks){recv, recv_bytes, recv_offsets};
    state.copy = NULL;
    int result = check_blocks("send", &state.send, comm->size);
    if (likely(result == SINEW_OK)) result = check_blocks("receive", &state.receive, comm->size);
    if (unlikely(in_place) && result == SINEW_OK) result = copy_input(&state, comm->size);
    if (unlikely(result != SINEW_OK)) return result;
    return request ? start(&state, request) : collective_run(&state.collective);
}
