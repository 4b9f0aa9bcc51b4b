/* A user's data as the protocols see it: a run of bytes, contiguous, in pieces or strided. */
#pragma once

#include "util/copy.h"
#include "util/error.h"

#include <stdbool.h>
#include <sys/uio.h>

struct buffer {
    char *data; /* if contiguous */
    size_t bytes;
    const struct iovec *pieces; /* NULL if contiguous */
    size_t stride;              /* unless 0, the one piece repeats this far apart */
    bool owns_pieces;
    size_t piece; /* a cursor, since offsets come nearly in order */
    size_t piece_start;
};

static inline struct buffer buffer_of(const void *data, size_t bytes)
{
    return (struct buffer){.data = (char *)data, .bytes = bytes};
}

/* Checks the pieces. With `keep`, copies the array so that it outlasts the call. */
int buffer_of_pieces(const struct iovec *pieces, size_t count, bool keep, struct buffer *buffer);
void buffer_free_pieces(struct buffer *buffer);

static inline void buffer_release(struct buffer *buffer)
{
    if (unlikely(buffer->owns_pieces)) buffer_free_pieces(buffer);
}

/* The contiguous bytes from `offset`, which lies inside the buffer. */
struct iovec buffer_run(struct buffer *buffer, size_t offset);

void buffer_gather(struct buffer *buffer, size_t offset, void *to, size_t bytes);
void buffer_scatter(struct buffer *buffer, size_t offset, const void *from, size_t bytes);

static inline void buffer_write(struct buffer *buffer, size_t offset, const void *from,
                                size_t bytes)
{
    if (unlikely(buffer->pieces))
        buffer_scatter(buffer, offset, from, bytes);
    else if (bytes)
        copy_bytes(buffer->data + offset, from, bytes);
}

static inline void buffer_read(struct buffer *buffer, size_t offset, void *to, size_t bytes)
{
    if (unlikely(buffer->pieces))
        buffer_gather(buffer, offset, to, bytes);
    else if (bytes)
        copy_bytes(to, buffer->data + offset, bytes);
}

void buffer_copy_runs(struct buffer *to, struct buffer *from);

/* They are equally long. */
static inline void buffer_copy(struct buffer *to, struct buffer *from)
{
    if (unlikely(from->pieces))
        buffer_copy_runs(to, from);
    else
        buffer_write(to, 0, from->data, from->bytes);
}

/* `role` is "send" or the like. */
static inline int buffer_check(const char *role, const void *data, size_t bytes)
{
    if (unlikely(!data && bytes))
        return fail(SINEW_ERR_ARGUMENT, "the %s buffer is NULL, but its size is %zu bytes", role,
                    bytes);
    if (unlikely(bytes > PTRDIFF_MAX))
        return fail(SINEW_ERR_ARGUMENT, "the %s buffer cannot be %zu bytes: was the size negative?",
                    role, bytes);
    return SINEW_OK;
}
