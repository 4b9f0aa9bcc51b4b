/* Streams, and kernels that fill and empty them. */
#pragma once

#include "support/ranks.h"

#include <stdlib.h>
#include <string.h>

#define SMALL (16 * KIB)

/* Of bytes, in `world`'s context. */
sinew_stream *stream_new(size_t capacity);

/* A kernel's buffer, which it works through in steps of random lengths. */
struct pump {
    char *data;
    size_t bytes;
    size_t done;
    uint64_t random;
    sinew_request *request;
};

/* Writes `data`, which it takes over, and ends the stream. */
void feed(struct pump *pump, sinew_stream *stream, void *data, size_t bytes);

/* Reads at most `bytes`, up to the end. */
void collect(struct pump *pump, sinew_stream *stream, size_t bytes);

/* Waits for the kernel and frees the buffer, which must have been used up. */
void expect_fed(struct pump *pump);
void expect_collected(struct pump *pump, const void *expected);
void expect_collected_pattern(struct pump *pump, uint64_t seed);

void write_all(sinew_stream *stream, const void *data, size_t bytes);

/* Reads a message with a pattern. */
void expect_message(sinew_stream *stream, int source, uint64_t tag, size_t bytes, uint64_t seed);
void expect_end(sinew_stream *stream);

/* Reads until something else than data comes, and returns that. */
int read_to_failure(sinew_stream *stream);
int write_to_failure(sinew_stream *stream);

static inline int finish(sinew_request **request)
{
    return sinew_wait(request, SINEW_FOREVER);
}
