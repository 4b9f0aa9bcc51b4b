/* One side of an all-to-all: a block for each rank. */
#pragma once

#include "core/buffer.h"

struct blocks {
    char *base;
    const size_t *bytes;   /* NULL for `bytes_each`, until blocks_spell_out() */
    const size_t *offsets; /* NULL for packed, likewise */
    size_t bytes_each;
    const struct iovec *rows; /* NULL, or the first row of each block */
    size_t stride;
};

COLD int blocks_check_slowly(const char *role, const struct blocks *blocks, int size);

/* For blocks that have `bytes`. `role` is "send" or "receive". */
static inline int blocks_check(const char *role, const struct blocks *blocks, int size)
{
    if (unlikely(!blocks->bytes || !blocks->base)) return blocks_check_slowly(role, blocks, size);
    size_t all = 0;
    const size_t *offsets = blocks->offsets ? blocks->offsets : blocks->bytes;
    for (int rank = 0; rank < size; rank++) all |= blocks->bytes[rank] | offsets[rank];
    return likely(all >> 32 == 0) ? SINEW_OK : blocks_check_slowly(role, blocks, size);
}

/* Gives `blocks` both of its arrays, in the `2 * size` of `room`: those that it lacks, and with
 * `keep` a copy of those that it has. */
void blocks_spell_out(struct blocks *blocks, int size, size_t *room, bool keep);

/* Sets no more of `buffer` than a contiguous one needs. */
static ALWAYS_INLINE void blocks_get(const struct blocks *blocks, int rank, struct buffer *buffer)
{
    buffer->bytes = blocks->bytes[rank];
    buffer->data = buffer->bytes ? blocks->base + blocks->offsets[rank] : NULL;
    buffer->pieces = NULL;
    if (unlikely(blocks->rows) && blocks->rows[rank].iov_len < buffer->bytes) {
        buffer->pieces = &blocks->rows[rank];
        buffer->stride = blocks->stride;
    }
}

static inline struct buffer block_of(const struct blocks *blocks, int rank)
{
    struct buffer buffer = {0};
    blocks_get(blocks, rank, &buffer);
    return buffer;
}

/* ---- For blocks that have both arrays or neither, and no rows -------------------------------- */

static inline size_t blocks_bytes(const struct blocks *blocks, int index)
{
    return blocks->bytes ? blocks->bytes[index] : blocks->bytes_each;
}

/* Packed blocks may have one more, where they end. */
static inline size_t blocks_offset(const struct blocks *blocks, int index)
{
    return blocks->offsets ? blocks->offsets[index] : index * blocks->bytes_each;
}

static inline struct iovec blocks_part(const struct blocks *blocks, int index)
{
    size_t bytes = blocks_bytes(blocks, index);
    return (struct iovec){bytes ? blocks->base + blocks_offset(blocks, index) : NULL, bytes};
}

/* `count` packed blocks from `first` on. */
static inline struct iovec blocks_span(const struct blocks *blocks, int first, int count)
{
    size_t offset = blocks_offset(blocks, first);
    size_t bytes = blocks_offset(blocks, first + count) - offset;
    return (struct iovec){bytes ? blocks->base + offset : NULL, bytes};
}

/* The same blocks, numbered from `first`. */
static inline struct blocks blocks_from(const struct blocks *blocks, int first)
{
    struct blocks rest = *blocks;
    if (rest.bytes) {
        rest.bytes += first;
        rest.offsets += first;
    } else if (rest.bytes_each) {
        rest.base += first * rest.bytes_each;
    }
    return rest;
}
