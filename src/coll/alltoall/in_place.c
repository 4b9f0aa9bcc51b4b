#include "coll/alltoall/in_place.h"

#include "coll/alltoall/run.h"

/* What each rank tells each before the first pass. */
struct terms {
    uint64_t sends;
    uint64_t expects;
    uint64_t passes; /* that it needs */
};

struct in_place {
    struct blocks send; /* as the caller gave them */
    struct blocks receive;
    bool copies_all; /* its layouts differ, so a slice could land on data that has yet to leave */
    size_t pass;
    size_t passes; /* 0 until agreed */
    char *copy;
    struct terms *own;
    struct terms *theirs;
    size_t arrays[]; /* four by rank for the pass, and then the terms */
};

static bool has_equal_layouts(const struct alltoall *alltoall)
{
    const struct blocks *send = &alltoall->send;
    const struct blocks *receive = &alltoall->receive;
    for (int rank = 0; rank < alltoall->collective.comm->size; rank++)
        if (send->bytes[rank] != receive->bytes[rank] ||
            (send->bytes[rank] && send->offsets[rank] != receive->offsets[rank]))
            return false;
    return true;
}

static size_t total_bytes(const struct blocks *blocks, int size)
{
    size_t total = 0;
    for (int rank = 0; rank < size; rank++)
        total = min_size(total + blocks->bytes[rank], PTRDIFF_MAX / 2);
    return total;
}

static void fail_for_memory(struct collective *collective)
{
    collective_fail(collective, fail_memory("the input of an all-to-all in place"));
}

/* ---- Through the board, whose slots are the copy --------------------------------------------- */

static bool finish_on_board(struct collective *collective)
{
    struct alltoall *alltoall = (struct alltoall *)collective;
    if (!alltoall->stage(alltoall)) return false;
    free(alltoall->input_copy);
    return true;
}

/* Has the blocks leave from a packed copy instead. */
static enum sources copy_input(struct alltoall *alltoall)
{
    int size = alltoall->collective.comm->size;
    struct blocks *send = &alltoall->send;
    size_t *offsets = alltoall->input_copy =
        malloc(size * sizeof *offsets + total_bytes(send, size));
    if (!offsets) {
        fail_for_memory(&alltoall->collective);
        return SOURCES_LACK_MEMORY;
    }
    char *copy = (char *)(offsets + size);
    size_t copied = 0;
    for (int rank = 0; rank < size; copied += send->bytes[rank++]) {
        offsets[rank] = copied;
        copy_bytes(copy + copied, blocks_part(send, rank).iov_base, send->bytes[rank]);
    }
    send->base = copy;
    send->offsets = offsets;
    return SOURCES_STAY;
}

static bool begin_on_board(struct alltoall *alltoall)
{
    alltoall->input_copy = NULL;
    alltoall->collective.step = finish_on_board;
    run_begin_on_board(alltoall,
                       has_equal_layouts(alltoall) ? SOURCES_ARE_SINKS : copy_input(alltoall));
    return finish_on_board(&alltoall->collective);
}

/* ---- Otherwise, in passes -------------------------------------------------------------------- */

static size_t slice_start(const struct in_place *state, size_t bytes, size_t pass)
{
    return (size_t)((unsigned __int128)bytes * pass / state->passes);
}

/* Without memory it asks for no passes, which fails the call everywhere. */
static size_t allocate_copy(struct in_place *state, struct collective *collective)
{
    const sinew_comm *comm = collective->comm;
    size_t total = total_bytes(&state->send, comm->size);
    size_t limit = max_size(comm->context->settings.scratch_limit / 2, 4 * KIB);
    size_t passes = state->copies_all ? 1 : total / limit + 1;
    state->copy = malloc(total / passes + comm->size);
    if (state->copy) return passes;
    fail_for_memory(collective);
    return 0;
}

static bool offer_terms(struct alltoall *alltoall)
{
    int size = alltoall->collective.comm->size;
    struct in_place *state = alltoall->in_place =
        malloc(sizeof *state + size * (4 * sizeof(size_t) + 2 * sizeof(struct terms)));
    if (!state) return false;
    *state = (struct in_place){.send = alltoall->send, .receive = alltoall->receive};
    state->own = (struct terms *)(state->arrays + 4L * size);
    state->theirs = state->own + size;
    state->copies_all = !has_equal_layouts(alltoall);
    size_t passes = allocate_copy(state, &alltoall->collective);
    for (int rank = 0; rank < size; rank++) {
        state->own[rank] =
            (struct terms){state->send.bytes[rank], state->receive.bytes[rank], passes};
        state->theirs[rank].passes = 0;
    }
    alltoall->send = (struct blocks){.base = (char *)state->own, .bytes_each = sizeof *state->own};
    blocks_spell_out(&alltoall->send, size, state->arrays, false);
    alltoall->receive = alltoall->send;
    alltoall->receive.base = (char *)state->theirs;
    run_ready(alltoall);
    return true;
}

static void agree_on_terms(struct in_place *state, struct collective *collective)
{
    for (int rank = 0; rank < collective->comm->size; rank++) {
        const struct terms *theirs = &state->theirs[rank];
        if (!theirs->passes) {
            collective_fail_after(collective, rank, SINEW_ERR_MEMORY);
            state->passes = 0;
            return;
        }
        if (theirs->sends != state->own[rank].expects)
            collective_fail_size(collective, rank, theirs->sends, state->own[rank].expects);
        state->passes = max_size(state->passes, theirs->passes);
    }
}

static void ready_pass(struct alltoall *alltoall, struct in_place *state)
{
    size_t size = alltoall->collective.comm->size;
    size_t *arrays = state->arrays;
    alltoall->send = (struct blocks){state->copy, arrays, arrays + size, 0, NULL, 0};
    alltoall->receive =
        (struct blocks){state->receive.base, arrays + 2 * size, arrays + 3 * size, 0, NULL, 0};
    size_t copied = 0;
    for (size_t rank = 0; rank < size; rank++) {
        /* Both ends know of a block whose size they disagree on, and leave it out. */
        const struct terms *own = &state->own[rank];
        size_t out = own->sends == state->theirs[rank].expects ? own->sends : 0;
        size_t in = own->expects == state->theirs[rank].sends ? own->expects : 0;
        size_t start = slice_start(state, out, state->pass);
        size_t bytes = slice_start(state, out, state->pass + 1) - start;
        struct buffer block = block_of(&state->send, (int)rank);
        if (block.data && !state->copies_all)
            buffer_read(&block, start, state->copy + copied, bytes);
        else if (block.data && state->pass == 0)
            buffer_read(&block, 0, state->copy + copied, out);
        arrays[rank] = bytes;
        arrays[size + rank] = copied + (state->copies_all ? start : 0);
        copied += state->copies_all ? out : bytes;

        start = slice_start(state, in, state->pass);
        arrays[2 * size + rank] = slice_start(state, in, state->pass + 1) - start;
        arrays[3 * size + rank] = state->receive.offsets[rank] + start;
    }
    state->pass++;
    run_ready(alltoall);
}

bool in_place_step(struct collective *collective)
{
    struct alltoall *alltoall = (struct alltoall *)collective;
    if (!alltoall->in_place && !run_settle(alltoall)) return false;
    if (run_is_on_board(alltoall)) return begin_on_board(alltoall);
    /* The others are waiting for this rank, so it tries until there is memory for a few words. */
    if (!alltoall->in_place && !offer_terms(alltoall)) return false;
    struct in_place *state = alltoall->in_place;
    while (alltoall->stage(alltoall)) {
        if (!state->passes) agree_on_terms(state, collective);
        if (!state->passes || state->pass == state->passes) {
            free(state->copy);
            free(state);
            return true;
        }
        ready_pass(alltoall, state);
    }
    return false;
}
