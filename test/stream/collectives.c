/* Streamed collectives, against the ordinary calls. */
#include "stream/fixture.h"

enum { RANKS_MAX = 8, ROUNDS = 9, ELEMENTS = 9001, BLOCK = 1000 };

struct trial {
    sinew_streamed_call call;
    size_t blocks[RANKS_MAX];
    size_t recv_blocks[RANKS_MAX];
    size_t in_unit;
    size_t out_unit;
};

static size_t uneven(int from, int to)
{
    return 8L * ((from * 7 + to * 31 + 5) % 3) * 50;
}

static void describe(struct trial *trial, sinew_collective_kind kind, bool is_uneven)
{
    int root = ranks - 1;
    size_t all = 0, all_received = 0;
    for (int other = 0; other < ranks; other++) {
        bool is_pairwise = kind == SINEW_ALLTOALL;
        all += trial->blocks[other] = is_uneven ? uneven(is_pairwise ? rank : 0, other) : BLOCK;
        all_received += trial->recv_blocks[other] = is_uneven ? uneven(other, rank) : BLOCK;
    }
    size_t own = trial->blocks[rank];
    bool has_rounds = kind != SINEW_BCAST && kind < SINEW_ALLREDUCE;
    trial->call = (sinew_streamed_call){kind,
                                        root,
                                        SINEW_UINT64,
                                        SINEW_SUM,
                                        has_rounds ? ROUNDS : ELEMENTS,
                                        .block_bytes = has_rounds ? BLOCK : 0,
                                        .blocks = is_uneven ? trial->blocks : NULL,
                                        .recv_blocks = is_uneven ? trial->recv_blocks : NULL};
    trial->in_unit = trial->out_unit = 8;
    if (has_rounds) trial->in_unit = kind == SINEW_GATHER || kind == SINEW_ALLGATHER ? own : all;
    if (has_rounds) trial->out_unit = kind == SINEW_GATHER || kind == SINEW_ALLGATHER ? all : own;
    if (kind == SINEW_ALLTOALL) trial->out_unit = all_received;
    if (kind == SINEW_BCAST) trial->in_unit = trial->out_unit = 1;
    if (rank != root && (kind == SINEW_BCAST || kind == SINEW_SCATTER)) trial->in_unit = 0;
    if (rank != root && (kind == SINEW_GATHER || kind == SINEW_REDUCE)) trial->out_unit = 0;
    if (rank == 0 && kind == SINEW_EXSCAN) trial->out_unit = 0;
}

static int ordinary_round(const struct trial *trial, const char *in, char *out)
{
    const size_t *blocks = trial->blocks;
    size_t counts[RANKS_MAX];
    int root = trial->call.root;
    for (int other = 0; other < ranks; other++) counts[other] = blocks[other] / 8;
    switch (trial->call.kind) {
    case SINEW_GATHER:
        return sinew_gatherv(world, in, blocks[rank], out, blocks, NULL, root, NULL);
    case SINEW_SCATTER:
        return sinew_scatterv(world, in, blocks, NULL, out, blocks[rank], root, NULL);
    case SINEW_ALLGATHER:
        return sinew_allgatherv(world, in, out, blocks, NULL, NULL);
    case SINEW_ALLTOALL:
        return sinew_alltoallv(world, in, blocks, NULL, out, trial->recv_blocks, NULL, NULL);
    default:
        return sinew_reduce_scatterv(world, in, out, counts, SINEW_UINT64, SINEW_SUM, NULL);
    }
}

static int ordinary(const struct trial *trial, const char *in, char *out)
{
    int root = trial->call.root;
    switch (trial->call.kind) {
    case SINEW_BCAST:
        if (rank == root) memcpy(out, in, ELEMENTS);
        return sinew_bcast(world, out, ELEMENTS, root, NULL);
    case SINEW_ALLREDUCE:
        return sinew_allreduce(world, in, out, ELEMENTS, SINEW_UINT64, SINEW_SUM, NULL);
    case SINEW_REDUCE:
        return sinew_reduce(world, in, out, ELEMENTS, SINEW_UINT64, SINEW_SUM, root, NULL);
    case SINEW_SCAN:
        return sinew_scan(world, in, out, ELEMENTS, SINEW_UINT64, SINEW_SUM, NULL);
    case SINEW_EXSCAN:
        return sinew_exscan(world, in, out, ELEMENTS, SINEW_UINT64, SINEW_SUM, NULL);
    default:
        for (size_t i = 0; i < ROUNDS; i++)
            EXPECT_OK(ordinary_round(trial, in + i * trial->in_unit, out + i * trial->out_unit));
        return SINEW_OK;
    }
}

static void compare(const struct trial *trial, bool streams_in, bool streams_out, bool runs_to_end)
{
    sinew_streamed_call call = trial->call;
    size_t in_bytes = call.count * trial->in_unit, out_bytes = call.count * trial->out_unit;
    char *input = pattern_new(in_bytes + 1, rank), *expected = allocate(out_bytes + 1);
    char *output = allocate(out_bytes + 1);
    EXPECT_OK(ordinary(trial, input, expected));

    struct pump source, sink;
    if (streams_in) feed(&source, call.in = stream_new(SMALL << rank % 2), input, in_bytes);
    if (streams_out) collect(&sink, call.out = stream_new(SMALL), out_bytes);
    call.send = streams_in ? NULL : input;
    call.recv = streams_out ? NULL : output;
    if (runs_to_end) call.count = SINEW_UNTIL_END;
    EXPECT_OK(sinew_stream_collective(world, &call, NULL));
    if (streams_out && !runs_to_end) EXPECT_OK(sinew_stream_end(call.out));
    if (streams_out) expect_collected(&sink, expected);
    EXPECT(streams_out || memcmp(output, expected, out_bytes) == 0);
    if (streams_in) expect_fed(&source);
    EXPECT_OK(sinew_stream_free(call.in));
    EXPECT_OK(sinew_stream_free(call.out));
    if (!streams_in) free(input);
    free(expected), free(output);
}

/* The ranks differ in which of their ends are streams. */
ON_RANKS(each_collective_gives_what_the_ordinary_one_does)
{
    for (sinew_collective_kind kind = SINEW_BCAST; kind < SINEW_COMBINE; kind++)
        for (int is_uneven = 0; is_uneven <= (kind > SINEW_BCAST && kind < SINEW_ALLREDUCE);
             is_uneven++) {
            struct trial trial;
            describe(&trial, kind, is_uneven);
            compare(&trial, true, true, true);
            for (int ends = rank; ends < rank + 2; ends++)
                compare(&trial, ends & 1, ~ends & 3, false);
        }
}

static sinew_streamed_call sum_between_streams(void)
{
    return (sinew_streamed_call){SINEW_ALLREDUCE,
                                 0,
                                 SINEW_UINT64,
                                 SINEW_SUM,
                                 SINEW_UNTIL_END,
                                 .in = stream_new(SMALL),
                                 .out = stream_new(SMALL)};
}

static void free_streams(const sinew_streamed_call *call)
{
    EXPECT_OK(sinew_stream_free(call->in));
    EXPECT_OK(sinew_stream_free(call->out));
}

static uint64_t *multiples(uint64_t factor)
{
    uint64_t *values = allocate(ELEMENTS * sizeof *values);
    for (size_t i = 0; i < ELEMENTS; i++) values[i] = i * factor;
    return values;
}

/* Odd ranks post the later collectives before any data has come, and even ones after all. */
ON_RANKS(later_collectives_keep_their_place)
{
    sinew_streamed_call calls[] = {sum_between_streams(), sum_between_streams()};
    sinew_request *requests[4] = {0};
    struct pump sources[2], sinks[2];
    int ones[RANKS_MAX], got[RANKS_MAX], total = 1;
    for (int i = 0; i < ranks; i++) ones[i] = rank;
    for (int i = 0; i < 2; i++) {
        feed(&sources[i], calls[i].in, multiples(i + 1), 8L * ELEMENTS);
        collect(&sinks[i], calls[i].out, 8L * ELEMENTS);
    }
    EXPECT_OK(sinew_stream_collective(world, &calls[0], rank % 2 ? &requests[0] : NULL));
    EXPECT_OK(sinew_alltoall(world, ones, got, sizeof *got, rank % 2 ? &requests[1] : NULL));
    EXPECT_OK(sinew_stream_collective(world, &calls[1], &requests[2]));
    EXPECT_OK(sinew_allreduce(world, SINEW_IN_PLACE, &total, 1, SINEW_INT32, SINEW_SUM, NULL));
    EXPECT_OK(sinew_wait_all(requests, COUNT_OF(requests), NULL, 0));
    EXPECT_EQUAL(total, ranks);
    for (int i = 0; i < ranks; i++) EXPECT_EQUAL(got[i], i);
    for (int i = 0; i < 2; i++) {
        uint64_t *expected = multiples((uint64_t)(i + 1) * ranks);
        expect_fed(&sources[i]);
        expect_collected(&sinks[i], expected);
        free_streams(&calls[i]);
        free(expected);
    }
}

ON_RANKS(takes_its_input_from_many_small_messages)
{
    sinew_streamed_call call = sum_between_streams();
    sinew_request *request = NULL;
    struct pump sink;
    uint64_t *expected = multiples(ranks);
    collect(&sink, call.out, 8L * 1000);
    EXPECT_OK(sinew_stream_listen(world, rank, 1, call.in));
    EXPECT_OK(sinew_stream_end(call.in));
    EXPECT_OK(sinew_stream_collective(world, &call, &request));
    for (uint64_t i = 0; i < 1000; i++) EXPECT_OK(sinew_stream_put(world, rank, 1, &i, 8, NULL));
    EXPECT_OK(sinew_stream_put_end(world, rank, 1, NULL));
    EXPECT_OK(finish(&request));
    expect_collected(&sink, expected);
    free_streams(&call);
    free(expected);
}

static void keep_left(const void *left, void *right, size_t count, sinew_type type, void *user)
{
    (void)type, (void)user;
    memcpy(right, left, count * 24);
}

ON_RANKS(takes_the_programs_own_operations_and_combines_locally)
{
    sinew_op op = 0;
    EXPECT_OK(sinew_op_create(world, keep_left, NULL, 0, &op));
    for (int is_local = 0; is_local < 2; is_local++) {
        sinew_streamed_call call = sum_between_streams();
        struct pump source, sink;
        uint64_t *operand = multiples(2), *expected = multiples(is_local ? 3 + rank : 1);
        if (is_local) {
            call.kind = SINEW_COMBINE;
            call.operand = operand;
        } else {
            call.type = SINEW_OPAQUE(24);
            call.op = op;
        }
        call.count = is_local ? 9000 : 3000;
        feed(&source, call.in, multiples(1 + rank), 8L * 9000);
        collect(&sink, call.out, 8L * 9000);
        EXPECT_OK(sinew_stream_collective(world, &call, NULL));
        EXPECT_OK(sinew_stream_end(call.out));
        expect_fed(&source);
        expect_collected(&sink, expected);
        free_streams(&call);
        free(operand), free(expected);
    }
    EXPECT_OK(sinew_op_free(world, op));
}

ON_RANKS(one_ranks_trouble_fails_all_and_leaves_the_communicator_usable)
{
    enum { SHORTER, FREED_INPUT, FREED_OUTPUT, OTHER_OPERATION, TROUBLES };
    static char zeros[SMALL];
    for (int trouble = 0; ranks > 1 && trouble < TROUBLES; trouble++) {
        sinew_streamed_call call = sum_between_streams();
        sinew_request *request = NULL;
        bool has_it = rank == 1;
        if (has_it && trouble == OTHER_OPERATION) call.op = SINEW_MAX;
        EXPECT_OK(sinew_stream_collective(world, &call, &request));
        if (trouble != OTHER_OPERATION)
            write_all(call.in, zeros, has_it && trouble == SHORTER ? 80 : 96);
        sinew_stream **freed = trouble == FREED_INPUT ? &call.in : &call.out;
        if (has_it && (trouble == FREED_INPUT || trouble == FREED_OUTPUT)) {
            EXPECT_OK(sinew_stream_free(*freed));
            *freed = NULL;
        }
        if (call.in) EXPECT_OK(sinew_stream_end(call.in));
        if (trouble == SHORTER)
            EXPECT_ERROR(finish(&request), SINEW_ERR_MISMATCH, "ends after 10 elements");
        else if (trouble == OTHER_OPERATION)
            EXPECT_ERROR(finish(&request), SINEW_ERR_MISMATCH, "differently");
        else
            EXPECT_ERROR(finish(&request), SINEW_ERR_PEER, "%s",
                         has_it ? "was freed" : "on rank 1");
        if (call.out) EXPECT(read_to_failure(call.out) != SINEW_OK);
        free_streams(&call);
        EXPECT_OK(sinew_barrier(world, NULL));
    }
}

static int refuse(sinew_span *in, sinew_span *out, void *user)
{
    (void)in, (void)out, (void)user;
    return SINEW_ERR_SYSTEM;
}

ON_RANKS(an_output_that_has_failed_already_fails_all)
{
    sinew_streamed_call call = sum_between_streams();
    if (rank == 0)
        EXPECT_EQUAL(sinew_kernel_run(NULL, call.out, refuse, NULL, NULL), SINEW_ERR_SYSTEM);
    EXPECT_EQUAL(sinew_stream_collective(world, &call, NULL), SINEW_ERR_SYSTEM);
    EXPECT_EQUAL(write_to_failure(call.in), SINEW_ERR_SYSTEM);
    free_streams(&call);
    EXPECT_OK(sinew_barrier(world, NULL));
}

/* Chunks of 100 bytes do not suit the root's 8-byte items, at one end and then at the other. */
ON_RANKS(what_is_delivered_before_a_failure_is_right)
{
    enum { BYTES = 4000 };
    void *data = pattern_new(BYTES, 6);
    for (int at_output = 0; at_output < 2; at_output++) {
        sinew_streamed_call call = {SINEW_BCAST, .count = BYTES, .block_bytes = 100};
        sinew_span span;
        EXPECT_OK(sinew_stream_create(world, at_output ? SINEW_UINT8 : SINEW_UINT64, 0, &call.in));
        EXPECT_OK(sinew_stream_create(world, at_output && rank == 0 ? SINEW_UINT64 : SINEW_UINT8, 0,
                                      &call.out));
        write_all(call.in, data, BYTES);
        EXPECT_EQUAL(sinew_stream_collective(world, &call, NULL), SINEW_ERR_MISMATCH);
        if (sinew_stream_peek(call.out, 1, &span, 0) == SINEW_OK)
            EXPECT(span.bytes <= BYTES && memcmp(span.data, data, span.bytes) == 0);
        EXPECT_EQUAL(read_to_failure(call.out), SINEW_ERR_MISMATCH);
        free_streams(&call);
    }
    free(data);
}

ON_RANKS(refuses_a_bad_description)
{
    sinew_streamed_call good = sum_between_streams(), call = good;
    call.kind = 99;
    EXPECT_ERROR(sinew_stream_collective(world, &call, NULL), SINEW_ERR_ARGUMENT, "99");
    call.kind = SINEW_ALLTOALL;
    EXPECT_ERROR(sinew_stream_collective(world, &call, NULL), SINEW_ERR_ARGUMENT,
                 "size of its blocks");
    call.block_bytes = MIB;
    EXPECT_ERROR(sinew_stream_collective(world, &call, NULL), SINEW_ERR_ARGUMENT,
                 "its stream holds");
    call = good;
    call.out = NULL;
    EXPECT_ERROR(sinew_stream_collective(world, &call, NULL), SINEW_ERR_ARGUMENT, "needs a stream");
    call.count = 1;
    EXPECT_ERROR(sinew_stream_collective(world, &call, NULL), SINEW_ERR_ARGUMENT, "is NULL");
    EXPECT_OK(sinew_stream_create(world, SINEW_FLOAT64, 0, &call.out));
    EXPECT_ERROR(sinew_stream_collective(world, &call, NULL), SINEW_ERR_ARGUMENT, "has type");
    EXPECT_OK(sinew_stream_free(call.out));
    free_streams(&good);
}
