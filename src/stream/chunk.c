#include "stream/chunk.h"

#include "core/buffer.h"
#include "util/hash.h"

/* So that the program can work on the rest of a ring while one chunk moves. */
enum { CHUNKS_PER_RING = 4 };
#define CHUNK_MAX (64 * MIB)

static bool is_elementwise(sinew_collective_kind kind)
{
    return kind == SINEW_BCAST || kind >= SINEW_ALLREDUCE;
}

static bool reduces(sinew_collective_kind kind)
{
    return kind >= SINEW_REDUCE_SCATTER;
}

static bool has_root(sinew_collective_kind kind)
{
    return kind == SINEW_BCAST || kind == SINEW_GATHER || kind == SINEW_SCATTER ||
           kind == SINEW_REDUCE;
}

static size_t block_of(const sinew_streamed_call *call, const size_t *blocks, int rank)
{
    return blocks ? blocks[rank] : call->block_bytes;
}

/* SIZE_MAX on an overflow. */
static size_t sum_of(const sinew_streamed_call *call, const size_t *blocks, int size)
{
    size_t sum = 0;
    for (int rank = 0; rank < size; rank++)
        if (__builtin_add_overflow(sum, block_of(call, blocks, rank), &sum)) return SIZE_MAX;
    return sum;
}

static void find_units(const sinew_comm *comm, struct series *series)
{
    const sinew_streamed_call *call = &series->call;
    bool is_root = comm->rank == call->root;
    size_t element = series->reduction.element_bytes;
    size_t own = block_of(call, call->blocks, comm->rank);
    size_t all = sum_of(call, call->blocks, comm->size);
    const size_t units[][2] = {
        [SINEW_BCAST] = {is_root, !is_root || call->out || call->recv},
        [SINEW_GATHER] = {own, is_root ? all : 0},
        [SINEW_SCATTER] = {is_root ? all : 0, own},
        [SINEW_ALLGATHER] = {own, all},
        [SINEW_ALLTOALL] = {all, sum_of(call, call->recv_blocks, comm->size)},
        [SINEW_REDUCE_SCATTER] = {all, own},
        [SINEW_ALLREDUCE] = {element, element},
        [SINEW_REDUCE] = {element, is_root ? element : 0},
        [SINEW_SCAN] = {element, element},
        [SINEW_EXSCAN] = {element, comm->rank ? element : 0},
        [SINEW_COMBINE] = {element, element},
    };
    series->in_unit = units[call->kind][0];
    series->out_unit = units[call->kind][1];
}

static int check_end(struct series *series, const char *role, const sinew_stream *stream,
                     const void *data, size_t unit)
{
    const sinew_streamed_call *call = &series->call;
    size_t bytes = 0;
    if (!unit) return SINEW_OK;
    if (!stream && call->count == SINEW_UNTIL_END)
        return fail(SINEW_ERR_ARGUMENT, "SINEW_UNTIL_END needs a stream as the %s", role);
    if (!stream && data == SINEW_IN_PLACE)
        return fail(SINEW_ERR_ARGUMENT, "a streamed collective cannot be in place");
    if (!stream)
        return buffer_check(role, data,
                            __builtin_mul_overflow(unit, call->count, &bytes) ? SIZE_MAX : bytes);
    if (data) return fail(SINEW_ERR_ARGUMENT, "the %s is both a stream and a buffer", role);
    if (reduces(call->kind) && !types_agree(stream->type, call->type))
        return fail(SINEW_ERR_ARGUMENT, "the %s stream has type %u, but the reduction has type %u",
                    role, stream->type, call->type);
    size_t capacity = stream->ring.capacity;
    if (is_elementwise(call->kind) && !call->block_bytes)
        series->chunk = min_size(series->chunk, max_size(capacity / CHUNKS_PER_RING / unit, 1));
    if (unit <= capacity / series->chunk) return SINEW_OK;
    return fail(SINEW_ERR_ARGUMENT, "a round has %zu bytes of %s, but its stream holds %zu",
                unit * series->chunk, role, capacity);
}

static int check_blocks(const sinew_comm *comm, struct series *series)
{
    sinew_streamed_call *call = &series->call;
    size_t element = series->reduction.element_bytes;
    if (call->kind != SINEW_ALLTOALL) call->recv_blocks = NULL;
    if (is_elementwise(call->kind)) {
        call->blocks = NULL;
        series->chunk = max_size((call->block_bytes ? call->block_bytes : CHUNK_MAX) / element, 1);
        return SINEW_OK;
    }
    series->chunk = 1;
    if (call->kind == SINEW_ALLTOALL && !call->blocks != !call->recv_blocks)
        return fail(SINEW_ERR_ARGUMENT, "an all-to-all needs both arrays of blocks, or neither");
    if (!call->blocks && !call->block_bytes)
        return fail(SINEW_ERR_ARGUMENT, "this collective needs the size of its blocks");
    for (int rank = 0; rank < comm->size; rank++) {
        size_t block = block_of(call, call->blocks, rank);
        if (block % element)
            return fail(SINEW_ERR_ARGUMENT, "a block of %zu bytes cannot hold %zu-byte elements",
                        block, element);
        if (call->kind != SINEW_ALLTOALL)
            series->digest = hash_add(hash_add(series->digest, block), !call->blocks);
    }
    return SINEW_OK;
}

int series_describe(sinew_comm *comm, const sinew_streamed_call *given, struct series *series)
{
    if (!given) return fail(SINEW_ERR_ARGUMENT, "the collective's description is NULL");
    *series = (struct series){.call = *given, .digest = given->kind, .reduction.element_bytes = 1};
    sinew_streamed_call *call = &series->call;
    if (call->kind < SINEW_BCAST || call->kind > SINEW_COMBINE)
        return fail(SINEW_ERR_ARGUMENT, "%u is not a sinew_collective_kind", call->kind);
    if (!has_root(call->kind)) call->root = 0;
    if (!comm_has_rank(comm, call->root)) return fail_rank(comm, "the root", call->root);
    int result = reduces(call->kind) ? reduction_find_any(comm->context, call->type, call->op,
                                                          &series->reduction, &series->digest)
                                     : SINEW_OK;
    series->digest = hash_add(series->digest, call->root);
    if (result == SINEW_OK) result = check_blocks(comm, series);
    if (result != SINEW_OK) return result;

    find_units(comm, series);
    if (!series->in_unit) call->in = NULL;
    if (call->in && call->in == call->out)
        return fail(SINEW_ERR_ARGUMENT, "a collective cannot write to the stream that it reads");
    result = check_end(series, "input", call->in, call->send, series->in_unit);
    if (result == SINEW_OK)
        result = check_end(series, "output", call->out, call->recv, series->out_unit);
    if (result == SINEW_OK && call->kind == SINEW_COMBINE)
        result = check_end(series, "operand", NULL, call->operand, series->in_unit);
    return result;
}

size_t series_extra_bytes(const struct series *series, int size)
{
    if (series->call.kind == SINEW_COMBINE) return series->reduction.element_bytes;
    return series->call.blocks ? 2L * size * sizeof(size_t) : 0;
}

void series_keep(struct series *series, int size, void *extra)
{
    sinew_streamed_call *call = &series->call;
    size_t *arrays = series->reduction.spare = extra;
    if (!call->blocks) return;
    /* A reduction's call takes elements. */
    for (int rank = 0; rank < size; rank++)
        arrays[rank] = call->blocks[rank] / series->reduction.element_bytes;
    call->blocks = arrays;
    if (call->recv_blocks)
        call->recv_blocks = memcpy(arrays + size, call->recv_blocks, size * sizeof *arrays);
}

static int post_uneven(const struct series *series, sinew_comm *comm, const char *in, char *out,
                       sinew_request **request)
{
    const sinew_streamed_call *call = &series->call;
    const size_t *blocks = call->blocks;
    switch (call->kind) {
    case SINEW_GATHER:
        return sinew_gatherv(comm, in, series->in_unit, out, blocks, NULL, call->root, request);
    case SINEW_SCATTER:
        return sinew_scatterv(comm, in, blocks, NULL, out, series->out_unit, call->root, request);
    case SINEW_ALLGATHER:
        return sinew_allgatherv(comm, in, out, blocks, NULL, request);
    case SINEW_ALLTOALL:
        return sinew_alltoallv(comm, in, blocks, NULL, out, call->recv_blocks, NULL, request);
    default:
        return sinew_reduce_scatterv(comm, in, out, blocks, call->type, call->op, request);
    }
}

int series_post(const struct series *series, sinew_comm *comm, const char *in, char *out,
                size_t units, sinew_request **request)
{
    const sinew_streamed_call *call = &series->call;
    size_t block = call->block_bytes;
    if (call->blocks) return post_uneven(series, comm, in, out, request);
    switch (call->kind) {
    case SINEW_BCAST:
        if (in && out) copy_bytes(out, in, units);
        return sinew_bcast(comm, in ? (char *)in : out, units, call->root, request);
    case SINEW_GATHER:
        return sinew_gather(comm, in, out, block, call->root, request);
    case SINEW_SCATTER:
        return sinew_scatter(comm, in, out, block, call->root, request);
    case SINEW_ALLGATHER:
        return sinew_allgather(comm, in, out, block, request);
    case SINEW_ALLTOALL:
        return sinew_alltoall(comm, in, out, block, request);
    case SINEW_REDUCE_SCATTER:
        return sinew_reduce_scatter(comm, in, out, block / series->reduction.element_bytes,
                                    call->type, call->op, request);
    case SINEW_ALLREDUCE:
        return sinew_allreduce(comm, in, out, units, call->type, call->op, request);
    case SINEW_REDUCE:
        return sinew_reduce(comm, in, out, units, call->type, call->op, call->root, request);
    case SINEW_SCAN:
        return sinew_scan(comm, in, out, units, call->type, call->op, request);
    default:
        return sinew_exscan(comm, in, out, units, call->type, call->op, request);
    }
}
