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
    if (buffer->stride) {
        size_t row = buffer->pieces->iov_len;
        return (struct iovec){buffer->data + offset / row * buffer->stride + offset % row,
                              row - offset % row};
    }
    while (offset < buffer->piece_start)
        buffer->piece_start -= buffer->pieces[--buffer->piece].iov_len;
    while (offset - buffer->piece_start >= buffer->pieces[buffer->piece].iov_len)
        buffer->piece_start += buffer->pieces[buffer->piece++].iov_len;
    const struct iovec *piece = &buffer->pieces[buffer->piece];
    size_t skipped = offset - buffer->piece_start;
    return (struct iovec){(char *)piece->iov_base + skipped, piece->iov_len - skipped};
}

static ALWAYS_INLINE void copy_runs(struct buffer *buffer, size_t offset, char *flat, size_t bytes,
                                    bool gathers)
{
    struct iovec run = {0};
    for (size_t done = 0, part = 0; done < bytes; done += part) {
        /* The next row takes no division to find. */
        if (done && buffer->stride)
            run = (struct iovec){(char *)run.iov_base + part + buffer->stride -
                                     buffer->pieces->iov_len,
                                 buffer->pieces->iov_len};
        else
            run = buffer_run(buffer, offset + done);
        part = min_size(run.iov_len, bytes - done);
        if (gathers)
            copy_bytes(flat + done, run.iov_base, part);
        else
            copy_bytes(run.iov_base, flat + done, part);
    }
}

void buffer_gather(struct buffer *buffer, size_t offset, void *to, size_t bytes)
{
    copy_runs(buffer, offset, to, bytes, true);
}

void buffer_scatter(struct buffer *buffer, size_t offset, const void *from, size_t bytes)
{
    copy_runs(buffer, offset, (char *)from, bytes, false);
}

void buffer_copy_runs(struct buffer *to, struct buffer *from)
{
    if (!to->pieces) {
        buffer_gather(from, 0, to->data, from->bytes);
        return;
    }
    for (size_t done = 0; done < from->bytes;) {
        struct iovec run = buffer_run(from, done);
        buffer_scatter(to, done, run.iov_base, run.iov_len);
        done += run.iov_len;
    }
}
