/* Tagged messages with a stream at either end. Each rank sends to the next. */
#include "stream/fixture.h"

static const size_t sizes[] = {0, 1, 1000, 16 * KIB, 70001, 1200 * KIB + 3};

enum sender {
    FROM_BUFFER,
    FROM_SHARED_BUFFER,
    FROM_PIECES,
    FROM_STREAM,
    FROM_STREAM_TO_END,
    SENDERS
};
enum receiver { INTO_STREAM, INTO_BUFFER, INTO_ALLOCATION, RECEIVERS };

static void receive(enum receiver receiver, size_t bytes, size_t capacity)
{
    sinew_status status;
    void *data = NULL;
    if (receiver == INTO_STREAM) {
        sinew_stream *stream = stream_new(capacity);
        sinew_request *request = NULL;
        EXPECT_OK(sinew_recv_stream(world, SINEW_ANY_RANK, 7, stream, &status, &request));
        EXPECT_OK(sinew_stream_end(stream));
        expect_message(stream, previous, 7, bytes, previous);
        expect_end(stream);
        EXPECT_OK(finish(&request));
        EXPECT_OK(sinew_stream_free(stream));
    } else if (receiver == INTO_BUFFER) {
        data = allocate(bytes + 8);
        EXPECT_OK(sinew_recv(world, previous, 7, data, bytes + 8, &status, NULL));
    } else {
        EXPECT_OK(sinew_recv_alloc(world, previous, SINEW_ANY_TAG, &data, &status, NULL));
    }
    EXPECT(status.source == previous && status.tag == 7 && status.bytes == bytes);
    if (receiver != INTO_STREAM) EXPECT_PATTERN(data, bytes, previous);
    free(data);
}

static void transfer(enum sender sender, enum receiver receiver, size_t bytes, size_t capacity)
{
    sinew_stream *stream = sender >= FROM_STREAM ? stream_new(capacity) : NULL;
    sinew_request *request = NULL;
    struct pump source;
    char *data = pattern_new(bytes, rank);
    void *shared = NULL;
    if (stream) {
        feed(&source, stream, data, bytes);
        EXPECT_OK(sinew_send_stream(world, next, 7, stream,
                                    sender == FROM_STREAM ? bytes : SINEW_UNTIL_END, &request));
    } else if (sender == FROM_PIECES) {
        struct iovec pieces[] = {
            {data, bytes / 3}, {data, 0}, {data + bytes / 3, bytes - bytes / 3}};
        EXPECT_OK(sinew_sendv(world, next, 7, pieces, COUNT_OF(pieces), &request));
    } else {
        if (sender == FROM_SHARED_BUFFER) EXPECT_OK(sinew_alloc(world, bytes, &shared));
        if (shared) memcpy(shared, data, bytes);
        EXPECT_OK(sinew_send(world, next, 7, shared ? shared : data, bytes, &request));
    }
    receive(receiver, bytes, capacity);
    EXPECT_OK(finish(&request));
    if (stream)
        expect_fed(&source);
    else
        free(data);
    EXPECT_OK(sinew_free(world, shared));
    EXPECT_OK(sinew_stream_free(stream));
}

ON_RANKS(either_end_may_be_a_buffer)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        for (int sender = 0; sender < SENDERS; sender++)
            for (int receiver = 0; receiver < (sender >= FROM_STREAM ? RECEIVERS : 1); receiver++)
                transfer(sender, receiver, sizes[i], sizes[i] > MIB ? 256 * KIB : SMALL);
}

ON_RANKS(messages_enter_a_stream_in_the_order_matched)
{
    enum { COUNT = 2 * COUNT_OF(sizes) };
    sinew_stream *stream = stream_new(128 * KIB);
    sinew_request *requests[2 * COUNT];
    void *data[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        size_t bytes = sizes[i * 5 % COUNT_OF(sizes)];
        data[i] = pattern_new(bytes, i);
        EXPECT_OK(sinew_send(world, next, i, data[i], bytes, &requests[i]));
        EXPECT_OK(
            sinew_recv_stream(world, previous, SINEW_ANY_TAG, stream, NULL, &requests[COUNT + i]));
    }
    EXPECT_OK(sinew_stream_end(stream));
    for (size_t i = 0; i < COUNT; i++)
        expect_message(stream, previous, i, sizes[i * 5 % COUNT_OF(sizes)], i);
    expect_end(stream);
    EXPECT_OK(sinew_wait_all(requests, COUNT_OF(requests), NULL, SINEW_FOREVER));
    for (size_t i = 0; i < COUNT; i++) free(data[i]);
    EXPECT_OK(sinew_stream_free(stream));
}

ON_RANKS(one_stream_feeds_several_sends_and_a_short_buffer_truncates)
{
    sinew_stream *stream = stream_new(SMALL);
    struct pump source;
    char *expected = pattern_new(300000, previous), got[1000];
    feed(&source, stream, pattern_new(300000, rank), 300000);
    for (size_t part = 0; part < 3; part++) {
        sinew_request *request = NULL;
        sinew_status status;
        size_t bytes = part < 2 ? 100000 : SINEW_UNTIL_END;
        EXPECT_OK(sinew_send_stream(world, next, 1, stream, bytes, &request));
        EXPECT_OK(sinew_probe(world, previous, 1, &status, SINEW_FOREVER));
        EXPECT_EQUAL(status.bytes, bytes);
        EXPECT_ERROR(sinew_recv(world, previous, 1, got, sizeof got, &status, NULL),
                     SINEW_ERR_TRUNCATED, "100000 bytes");
        EXPECT(status.bytes == 100000 && memcmp(got, expected + part * 100000, sizeof got) == 0);
        EXPECT_OK(finish(&request));
    }
    expect_fed(&source);
    free(expected);
    EXPECT_OK(sinew_stream_free(stream));
}

ON_RANKS(a_stalled_stream_blocks_nothing_else)
{
    sinew_stream *in = stream_new(SMALL), *out = stream_new(SMALL);
    sinew_request *requests[2];
    struct pump source;
    feed(&source, in, pattern_new(MIB, rank), MIB);
    EXPECT_OK(sinew_send_stream(world, next, 1, in, MIB, &requests[0]));
    EXPECT_OK(sinew_recv_stream(world, previous, 1, out, NULL, &requests[1]));
    transfer(FROM_STREAM, INTO_STREAM, MIB, 128 * KIB);
    transfer(FROM_BUFFER, INTO_BUFFER, MIB, 0);
    EXPECT(source.done < 256 * KIB);
    EXPECT_OK(sinew_barrier(world, NULL));
    expect_message(out, previous, 1, MIB, previous);
    EXPECT_OK(sinew_wait_all(requests, 2, NULL, SINEW_FOREVER));
    expect_fed(&source);
    EXPECT_OK(sinew_stream_free(in));
    EXPECT_OK(sinew_stream_free(out));
}

ON_RANKS(a_stream_that_falls_short_fails_both_ends)
{
    for (int is_freed = 0; is_freed < 2; is_freed++) {
        sinew_stream *stream = stream_new(SMALL);
        sinew_request *request = NULL;
        char got[100];
        int code = is_freed ? SINEW_ERR_PEER : SINEW_ERR_MISMATCH;
        const char *text = is_freed ? "freed before its end" : "ended after 3 of the 100 bytes";
        write_all(stream, "abc", 3);
        EXPECT_OK(sinew_send_stream(world, next, 1, stream, sizeof got, &request));
        if (!is_freed) EXPECT_OK(sinew_stream_end(stream));
        EXPECT_OK(sinew_stream_free(stream));
        EXPECT_ERROR(finish(&request), code, "%s", text);
        EXPECT_ERROR(sinew_recv(world, previous, 1, got, sizeof got, NULL, NULL), code, "%s", text);
    }
}

ON_RANKS(a_reader_that_gives_up_fails_the_writer)
{
    sinew_stream *in = stream_new(SMALL), *out = stream_new(SMALL);
    sinew_request *requests[3];
    sinew_span span;
    EXPECT_OK(sinew_send_stream(world, next, 1, in, SINEW_UNTIL_END, &requests[0]));
    EXPECT_OK(sinew_recv_stream(world, previous, 1, out, NULL, &requests[1]));
    EXPECT_OK(sinew_recv_stream(world, previous, 2, out, NULL, &requests[2]));
    write_all(in, "abc", 3);
    EXPECT_OK(sinew_stream_peek(out, 3, &span, SINEW_FOREVER));
    EXPECT_OK(sinew_stream_free(out));
    EXPECT_ERROR(write_to_failure(in), SINEW_ERR_PEER, "on rank %d, the stream was freed", next);
    for (int i = 0; i < 3; i++) EXPECT_ERROR(finish(&requests[i]), SINEW_ERR_PEER, "was freed");
    EXPECT_OK(sinew_stream_free(in));
}

ON_RANKS(types_must_agree)
{
    sinew_stream *in = NULL, *out[2];
    sinew_request *request = NULL;
    EXPECT_OK(sinew_stream_create(world, SINEW_INT64, SMALL, &in));
    for (int i = 0; i < 2; i++)
        EXPECT_OK(sinew_stream_create(world, SINEW_FLOAT64, SMALL, &out[i]));
    EXPECT_OK(sinew_send_stream(world, next, 1, in, 8, &request));
    EXPECT_ERROR(sinew_recv_stream(world, previous, 1, out[0], NULL, NULL), SINEW_ERR_MISMATCH,
                 "type");
    EXPECT_ERROR(finish(&request), SINEW_ERR_MISMATCH, "type");
    EXPECT_OK(sinew_send(world, next, 1, "abc", 3, NULL));
    EXPECT_ERROR(sinew_recv_stream(world, previous, 1, out[1], NULL, NULL), SINEW_ERR_MISMATCH,
                 "8-byte items");
    EXPECT_EQUAL(read_to_failure(out[1]), SINEW_ERR_MISMATCH);
    EXPECT_OK(sinew_stream_free(in));
    for (int i = 0; i < 2; i++) EXPECT_OK(sinew_stream_free(out[i]));
}

ON_RANKS(an_abort_fails_every_stream_of_the_communicator)
{
    enum { COUNT = 6 };
    sinew_comm *comm = NULL;
    sinew_stream *streams[COUNT];
    sinew_request *requests[5];
    sinew_flow *flow = NULL;
    sinew_span span;
    void *data = allocate(MIB);
    for (int i = 0; i < COUNT; i++) streams[i] = stream_new(SMALL);
    EXPECT_OK(sinew_comm_dup(world, &comm));
    EXPECT_OK(sinew_stream_listen(comm, previous, 3, streams[0]));
    EXPECT_OK(sinew_flow_create_packet(comm, &(sinew_route){1, SINEW_ANY_RANK, 0}, 1,
                                       rank ? NULL : streams[1], &flow));
    EXPECT_OK(sinew_flow_send(flow, 1, data, MIB, &requests[0]));
    EXPECT_OK(sinew_send_stream(comm, next, 1, streams[2], SINEW_UNTIL_END, &requests[1]));
    EXPECT_OK(sinew_recv_stream(comm, previous, 1, streams[3], NULL, &requests[2]));
    EXPECT_OK(sinew_send_stream(comm, next, 2, streams[4], 8, &requests[3]));
    sinew_streamed_call bcast = {SINEW_BCAST, .count = SINEW_UNTIL_END};
    *(rank ? &bcast.out : &bcast.in) = streams[5];
    EXPECT_OK(sinew_stream_collective(comm, &bcast, &requests[4]));
    write_all(streams[2], "a", 1);
    EXPECT_OK(sinew_stream_peek(streams[3], 1, &span, SINEW_FOREVER));
    EXPECT_OK(sinew_barrier(world, NULL));

    if (rank == 0) EXPECT_OK(sinew_comm_abort(comm, "enough"));
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        EXPECT_ERROR(finish(&requests[i]), SINEW_ERR_ABORTED, "enough");
    EXPECT_ERROR(read_to_failure(streams[0]), SINEW_ERR_ABORTED, "enough");
    EXPECT_ERROR(sinew_stream_put(comm, next, 3, data, 1, NULL), SINEW_ERR_ABORTED, "enough");
    EXPECT_EQUAL(sinew_flow_close(flow, NULL), SINEW_ERR_ABORTED);
    for (int i = 0; i < COUNT; i++) EXPECT_OK(sinew_stream_free(streams[i]));
    EXPECT_OK(sinew_comm_free(comm));
    free(data);
}

ON_RANKS(freeing_a_communicator_fails_what_waits_on_it)
{
    sinew_comm *comm = NULL;
    sinew_stream *streams[] = {stream_new(SMALL), stream_new(SMALL), stream_new(SMALL)};
    sinew_request *requests[2];
    EXPECT_OK(sinew_comm_dup(world, &comm));
    EXPECT_OK(sinew_send_stream(comm, next, 1, streams[0], 8, &requests[0]));
    EXPECT_OK(sinew_recv_stream(comm, previous, 2, streams[1], NULL, &requests[1]));
    EXPECT_OK(sinew_stream_listen(comm, previous, 3, streams[2]));
    EXPECT_OK(sinew_comm_free(comm));
    for (int i = 0; i < 2; i++) EXPECT_EQUAL(finish(&requests[i]), SINEW_ERR_PEER);
    EXPECT_ERROR(read_to_failure(streams[2]), SINEW_ERR_PEER, "communicator was freed");
    for (int i = 0; i < 3; i++) EXPECT_OK(sinew_stream_free(streams[i]));
}

static int fill_all(sinew_span *in, sinew_span *out, void *user)
{
    size_t *left = user;
    (void)in;
    EXPECT_EQUAL(out->bytes % 8, 0);
    out->bytes = min_size(out->bytes, *left);
    memset(out->data, 1, out->bytes);
    out->is_end = (*left -= out->bytes) == 0;
    return SINEW_OK;
}

/* Three receives share the credit, so that a piece ends at an odd byte. */
ON_RANKS(a_kernel_is_shown_whole_items_of_room)
{
    sinew_stream *in = NULL, *out = stream_new(64 * KIB);
    sinew_request *requests[4];
    size_t left = MIB;
    struct pump sink;
    EXPECT_OK(sinew_stream_create(world, SINEW_UINT64, 64 * KIB, &in));
    for (int i = 0; i < 3; i++)
        EXPECT_OK(sinew_recv_stream(world, rank, i, out, NULL, &requests[i]));
    EXPECT_OK(sinew_stream_end(out));
    collect(&sink, out, MIB);
    EXPECT_OK(sinew_kernel_run(NULL, in, fill_all, &left, &requests[3]));
    EXPECT_OK(sinew_send_stream(world, rank, 0, in, SINEW_UNTIL_END, NULL));
    for (int i = 1; i < 3; i++) EXPECT_OK(sinew_send(world, rank, i, NULL, 0, NULL));
    EXPECT_OK(sinew_wait_all(requests, 4, NULL, SINEW_FOREVER));
    void *expected = memset(allocate(MIB), 1, MIB);
    expect_collected(&sink, expected);
    free(expected);
    EXPECT_OK(sinew_stream_free(in));
    EXPECT_OK(sinew_stream_free(out));
}

ON_RANKS(an_abort_fails_what_has_arrived_and_has_no_room)
{
    sinew_comm *comm = NULL;
    sinew_stream *stream = stream_new(64 * KIB);
    sinew_request *requests[2];
    sinew_span span;
    EXPECT_OK(sinew_stream_reserve(stream, 1, &span, 0));
    EXPECT_OK(sinew_stream_commit(stream, span.bytes));
    EXPECT_OK(sinew_comm_dup(world, &comm));
    EXPECT_OK(sinew_stream_listen(comm, previous, 1, stream));
    EXPECT_OK(sinew_send(comm, next, 2, "abc", 3, NULL));
    EXPECT_OK(sinew_probe(comm, previous, 2, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_recv_stream(comm, previous, 2, stream, NULL, &requests[0]));
    EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_stream_put(comm, next, 1, "abc", 3, NULL));
    EXPECT_OK(sinew_stream_put_end(comm, next, 1, &requests[1]));
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 0) EXPECT_OK(sinew_comm_abort(comm, "enough"));
    for (int i = 0; i < 2; i++) EXPECT_ERROR(finish(&requests[i]), SINEW_ERR_ABORTED, "enough");
    EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_stream_free(stream));
    EXPECT_OK(sinew_comm_free(comm));
}
