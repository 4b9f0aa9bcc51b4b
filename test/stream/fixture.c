#include "stream/fixture.h"

sinew_stream *stream_new(size_t capacity)
{
    sinew_stream *stream = NULL;
    EXPECT_OK(sinew_stream_create(world, SINEW_UINT8, capacity, &stream));
    return stream;
}

/* In multiples of 8, which suit any type. */
static size_t next_step(struct pump *pump, size_t most)
{
    size_t limit = (size_t)8 << random_below(&pump->random, 16);
    return min_size(min_size(most, limit), pump->bytes - pump->done);
}

static int feed_some(sinew_span *in, sinew_span *out, void *user)
{
    struct pump *pump = user;
    EXPECT(!in);
    out->bytes = next_step(pump, out->bytes);
    if (out->bytes) memcpy(out->data, pump->data + pump->done, out->bytes);
    pump->done += out->bytes;
    out->is_end = pump->done == pump->bytes;
    return SINEW_OK;
}

static int collect_some(sinew_span *in, sinew_span *out, void *user)
{
    struct pump *pump = user;
    EXPECT(!out && in->bytes <= pump->bytes - pump->done);
    in->bytes = next_step(pump, in->bytes);
    if (in->bytes) memcpy(pump->data + pump->done, in->data, in->bytes);
    pump->done += in->bytes;
    return SINEW_OK;
}

void feed(struct pump *pump, sinew_stream *stream, void *data, size_t bytes)
{
    *pump = (struct pump){.data = data, .bytes = bytes, .random = bytes + rank};
    EXPECT_OK(sinew_kernel_run(NULL, stream, feed_some, pump, &pump->request));
}

void collect(struct pump *pump, sinew_stream *stream, size_t bytes)
{
    *pump = (struct pump){.data = allocate(bytes), .bytes = bytes, .random = ~bytes + rank};
    EXPECT_OK(sinew_kernel_run(stream, NULL, collect_some, pump, &pump->request));
}

void expect_fed(struct pump *pump)
{
    expect_collected(pump, pump->data);
}

void expect_collected(struct pump *pump, const void *expected)
{
    EXPECT_OK(finish(&pump->request));
    EXPECT_EQUAL(pump->done, pump->bytes);
    EXPECT(!pump->bytes || memcmp(pump->data, expected, pump->bytes) == 0);
    free(pump->data);
}

void expect_collected_pattern(struct pump *pump, uint64_t seed)
{
    void *expected = pattern_new(pump->bytes, seed);
    expect_collected(pump, expected);
    free(expected);
}

void write_all(sinew_stream *stream, const void *data, size_t bytes)
{
    sinew_span span;
    for (size_t done = 0; done < bytes; done += span.bytes) {
        EXPECT_OK(sinew_stream_reserve(stream, 1, &span, SINEW_FOREVER));
        span.bytes = min_size(span.bytes, bytes - done);
        memcpy(span.data, (const char *)data + done, span.bytes);
        EXPECT_OK(sinew_stream_commit(stream, span.bytes));
    }
}

void expect_message(sinew_stream *stream, int source, uint64_t tag, size_t bytes, uint64_t seed)
{
    char *data = allocate(bytes + 1);
    size_t done = 0;
    for (sinew_span span = {0}; !span.is_last; done += span.bytes) {
        EXPECT_OK(sinew_stream_peek(stream, 1, &span, SINEW_FOREVER));
        EXPECT_EQUAL(span.source, source);
        EXPECT_EQUAL(span.tag, tag);
        EXPECT(span.bytes <= bytes - done);
        memcpy(data + done, span.data, span.bytes);
        EXPECT_OK(sinew_stream_release(stream, span.bytes));
    }
    EXPECT_EQUAL(done, bytes);
    EXPECT_PATTERN(data, bytes, seed);
    free(data);
}

void expect_end(sinew_stream *stream)
{
    sinew_span span;
    EXPECT_OK(sinew_stream_peek(stream, 1, &span, SINEW_FOREVER));
    EXPECT(span.is_end && span.bytes == 0);
}

int read_to_failure(sinew_stream *stream)
{
    sinew_span span;
    int result = SINEW_OK;
    while ((result = sinew_stream_peek(stream, 1, &span, SINEW_FOREVER)) == SINEW_OK &&
           !span.is_end)
        EXPECT_OK(sinew_stream_release(stream, span.bytes));
    return result;
}

int write_to_failure(sinew_stream *stream)
{
    sinew_span span;
    int result = SINEW_OK;
    while ((result = sinew_stream_reserve(stream, 1, &span, SINEW_FOREVER)) == SINEW_OK)
        EXPECT_OK(sinew_stream_commit(stream, span.bytes));
    return result;
}
