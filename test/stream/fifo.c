/* A stream by itself, and its kernels. */
#include "stream/fixture.h"

#include <pthread.h>

ON_RANKS(is_bounded_and_never_wraps_a_span)
{
    sinew_stream *stream = stream_new(64 * KIB - 100);
    sinew_span span;
    EXPECT_ERROR(sinew_stream_peek(stream, 1, &span, 0), SINEW_ERR_TIMEOUT, "too little data");
    for (size_t bytes = 1; bytes < 64 * KIB; bytes = 2 * bytes + 1) {
        EXPECT_OK(sinew_stream_reserve(stream, 64 * KIB, &span, 0));
        void *place = span.data;
        pattern_fill(place, 64 * KIB, bytes);
        EXPECT_OK(sinew_stream_commit(stream, bytes));
        EXPECT_EQUAL(sinew_stream_peek(stream, bytes + 1, &span, 0), SINEW_ERR_TIMEOUT);
        EXPECT_ERROR(sinew_stream_reserve(stream, 64 * KIB - bytes + 1, &span, 1),
                     SINEW_ERR_TIMEOUT, "too little room");
        EXPECT_OK(sinew_stream_peek(stream, bytes, &span, 0));
        EXPECT(span.data == place && span.bytes == bytes && !span.is_end && !span.is_last);
        EXPECT(span.tag == SINEW_ANY_TAG && span.source == SINEW_ANY_RANK);
        EXPECT_PATTERN(span.data, bytes, bytes);
        EXPECT_OK(sinew_stream_release(stream, bytes));
    }
    write_all(stream, "abc", 3);
    EXPECT_OK(sinew_stream_end(stream));
    EXPECT_OK(sinew_stream_peek(stream, 100, &span, 0));
    EXPECT(span.bytes == 3 && !span.is_end && memcmp(span.data, "abc", 3) == 0);
    EXPECT_OK(sinew_stream_release(stream, 3));
    expect_end(stream);
    expect_end(stream);
    EXPECT_ERROR(sinew_stream_reserve(stream, 1, &span, 0), SINEW_ERR_ARGUMENT, "has been ended");
    EXPECT_OK(sinew_stream_free(stream));
}

ON_RANKS(refuses_bad_arguments)
{
    sinew_stream *stream = NULL;
    sinew_span span;
    EXPECT_EQUAL(sinew_stream_create(world, 999, 0, &stream), SINEW_ERR_ARGUMENT);
    EXPECT_ERROR(sinew_stream_create(world, SINEW_INT8, -1, &stream), SINEW_ERR_ARGUMENT,
                 "the most");
    EXPECT_ERROR(sinew_stream_peek(NULL, 1, &span, 0), SINEW_ERR_ARGUMENT, "stream is NULL");
    EXPECT_OK(sinew_stream_create(world, SINEW_FLOAT64, 64 * KIB, &stream));
    EXPECT_ERROR(sinew_stream_reserve(stream, 1, NULL, 0), SINEW_ERR_ARGUMENT, "span is NULL");
    EXPECT_ERROR(sinew_stream_reserve(stream, MIB, &span, 0), SINEW_ERR_ARGUMENT, "holds 65536");
    EXPECT_ERROR(sinew_stream_commit(stream, 8), SINEW_ERR_ARGUMENT, "only 0");
    EXPECT_OK(sinew_stream_reserve(stream, 1, &span, 0));
    EXPECT_ERROR(sinew_stream_commit(stream, 12), SINEW_ERR_ARGUMENT, "8 each");
    EXPECT_OK(sinew_stream_commit(stream, 16));
    EXPECT_OK(sinew_stream_peek(stream, 1, &span, 0));
    EXPECT_ERROR(sinew_stream_release(stream, 24), SINEW_ERR_ARGUMENT, "only 16");
    EXPECT_ERROR(sinew_stream_release(stream, 4), SINEW_ERR_ARGUMENT, "8 each");
    EXPECT_ERROR(sinew_send_stream(world, rank, 0, stream, 12, NULL), SINEW_ERR_ARGUMENT, "8-byte");

    sinew_request *request = NULL;
    EXPECT_OK(sinew_recv_stream(world, rank, 0, stream, NULL, &request));
    EXPECT_ERROR(sinew_stream_reserve(stream, 1, &span, 0), SINEW_ERR_ARGUMENT, "is writing");
    EXPECT_OK(sinew_cancel(request));
    EXPECT_EQUAL(finish(&request), SINEW_ERR_CANCELLED);
    EXPECT_OK(sinew_stream_reserve(stream, 1, &span, 0));
    EXPECT_OK(sinew_stream_free(stream));
}

enum { ITEMS = 300000 };

static void *count_up(void *stream)
{
    for (uint64_t i = 0; i < ITEMS; i++) {
        sinew_span span;
        EXPECT_OK(sinew_stream_reserve(stream, sizeof i, &span, SINEW_FOREVER));
        *(uint64_t *)span.data = i;
        EXPECT_OK(sinew_stream_commit(stream, sizeof i));
    }
    EXPECT_OK(sinew_stream_end(stream));
    return NULL;
}

ON_RANKS(joins_threads_directly_and_through_a_message)
{
    for (int sends = 0; sends < 2; sends++) {
        sinew_stream *in = stream_new(256 * KIB), *out = sends ? stream_new(0) : in;
        sinew_request *requests[2] = {0};
        if (sends) {
            EXPECT_OK(sinew_send_stream(world, next, 1, in, SINEW_UNTIL_END, &requests[0]));
            EXPECT_OK(sinew_recv_stream(world, previous, 1, out, NULL, &requests[1]));
            EXPECT_OK(sinew_stream_end(out));
        }
        pthread_t thread;
        EXPECT_OK(pthread_create(&thread, NULL, count_up, in));
        for (uint64_t i = 0; i < ITEMS; i++) {
            sinew_span span;
            EXPECT_OK(sinew_stream_peek(out, sizeof i, &span, SINEW_FOREVER));
            EXPECT_EQUAL(*(uint64_t *)span.data, i);
            EXPECT_OK(sinew_stream_release(out, sizeof i));
        }
        EXPECT_OK(read_to_failure(out));
        EXPECT_OK(pthread_join(thread, NULL));
        EXPECT_OK(sinew_wait_all(requests, 2, NULL, SINEW_FOREVER));
        EXPECT_OK(sinew_stream_free(in));
        if (sends) EXPECT_OK(sinew_stream_free(out));
    }
}

/* Takes records of 24 bytes and gives nothing for them, but reports their number at the end. */
static int count_records(sinew_span *in, sinew_span *out, void *user)
{
    size_t *count = user;
    *count += in->bytes / 24;
    in->bytes -= in->bytes % 24;
    out->bytes = in->is_end ? sizeof *count : 0;
    memcpy(out->data, count, out->bytes);
    return SINEW_OK;
}

ON_RANKS(a_kernel_may_wait_for_more_and_write_at_the_end)
{
    for (size_t extra = 0; extra <= 8; extra += 8) {
        sinew_stream *in = stream_new(SMALL), *out = stream_new(SMALL);
        struct pump source;
        size_t count = 0, bytes = 24L * 5000 + extra;
        sinew_span span;
        feed(&source, in, allocate(bytes), bytes);
        if (extra) {
            EXPECT_ERROR(sinew_kernel_run(in, out, count_records, &count, NULL), SINEW_ERR_ARGUMENT,
                         "did nothing with 8 bytes");
            EXPECT_ERROR(read_to_failure(out), SINEW_ERR_ARGUMENT, "did nothing");
        } else {
            EXPECT_OK(sinew_kernel_run(in, out, count_records, &count, NULL));
            EXPECT_OK(sinew_stream_peek(out, SIZE_MAX, &span, 0));
            EXPECT(span.bytes == sizeof count && *(size_t *)span.data == 5000);
        }
        expect_fed(&source);
        EXPECT_OK(sinew_stream_free(in));
        EXPECT_OK(sinew_stream_free(out));
    }
}

static int misbehave(sinew_span *in, sinew_span *out, void *result)
{
    out->bytes = 0;
    in->bytes++;
    return *(int *)result;
}

ON_RANKS(a_kernel_that_fails_fails_both_its_streams)
{
    for (int result = SINEW_OK; result >= SINEW_ERR_SETTING; result -= 2) {
        sinew_stream *in = stream_new(SMALL), *out = stream_new(SMALL);
        int code = result ? result : SINEW_ERR_ARGUMENT;
        const char *text = result ? "returned -2" : "took 4 bytes of 3";
        write_all(in, "abc", 3);
        EXPECT_ERROR(sinew_kernel_run(in, out, misbehave, &result, NULL), code, "%s", text);
        EXPECT_ERROR(write_to_failure(in), code, "%s", text);
        EXPECT_ERROR(read_to_failure(out), code, "%s", text);
        EXPECT_OK(sinew_stream_free(in));
        EXPECT_OK(sinew_stream_free(out));
    }
}
