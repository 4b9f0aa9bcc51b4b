#include "core/buffer.h"

#include "util/error.h"

#include <stdlib.h>

int buffer_of_pieces(const struct iovec *pieces, size_t count, bool keep, struct buffer *buffer)
{
    if (!pieces && count) return fail(SINEW_ERR_ARGUMENT, "the array of %zu pieces is NULL", count);
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (!pieces[i].iov_base && pieces[i].iov_len)
            return fail(SINEW_ERR_ARGUMENT, "piece %zu is NULL, but its size is %zu bytes", i,
                        pieces[i].iov_len);
        if (__builtin_add_overflow(bytes, pieces[i].iov_len, &bytes) || bytes > PTRDIFF_MAX)
            return fail(SINEW_ERR_ARGUMENT, "the pieces add up to more than memory can hold");
    }
    *buffer = buffer_of(count ? pieces[0].iov_base : NULL, bytes);
    if (count <= 1 || bytes == 0) return SINEW_OK;
    if (keep) {
        struct iovec *copy = reallocarray(NULL, count, sizeof *copy);
        if (!copy) return fail_memory("the array of pieces");
        pieces = memcpy(copy, pieces, count * sizeof *copy);
    }
    buffer->pieces = pieces;
    buffer->owns_pieces = keep;
    return SINEW_OK;
}

void buffer_free_pieces(struct buffer *buffer)
{
    free((void *)buffer->pieces);
    buffer->pieces = NULL;
    buffer->owns_pieces = false;
}

struct iovec buffer_run(struct buffer *buffer, size_t offset)
{
    if (!buffer->pieces) return (struct iovec){buffer->data + offset, buffer->bytes - offset};
    while (offset < buffer->piece_start)
        buffer->piece_start -= buffer->pieces[--buffer->piece].iov_len;
    while (offset - buffer->piece_start >= buffer->pieces[buffer->piece].iov_len)
        buffer->piece_start += buffer->pieces[buffer->piece++].iov_len;
    const struct iovec *piece = &buffer->pieces[buffer->piece];
    size_t skipped = offset - buffer->piece_start;
    return (struct iovec){(char *)piece->iov_base + skipped, piece->iov_len - skipped};
}

void buffer_gather(struct buffer *buffer, size_t offset, void *to, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        struct iovec run = buffer_run(buffer, offset + done);
        size_t part = min_size(run.iov_len, bytes - done);
        copy_bytes((char *)to + done, run.iov_base, part);
        done += part;
    }
}

void buffer_scatter(struct buffer *buffer, size_t offset, const void *from, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        struct iovec run = buffer_run(buffer, offset + done);
        size_t part = min_size(run.iov_len, bytes - done);
        copy_bytes(run.iov_base, (const char *)from + done, part);
        done += part;
    }
}
