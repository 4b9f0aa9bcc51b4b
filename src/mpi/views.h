/* A buffer of MPI's as the plain bytes that Sinew moves: the buffer itself where it is laid out so,
 * and otherwise a packed copy. The functions return MPI codes. */
#pragma once

#include "mpi/types.h"

enum use { READ = 1, WRITTEN = 2 };

static inline MPI_Count count_at(const void *counts, int index, bool wide)
{
    return wide ? ((const MPI_Count *)counts)[index] : ((const int *)counts)[index];
}

static inline MPI_Aint offset_at(const void *offsets, int index, bool wide)
{
    return wide ? ((const MPI_Aint *)offsets)[index] : ((const int *)offsets)[index];
}

/* Rust gives an empty buffer of bytes the address 1, which Sinew would take for SINEW_IN_PLACE. */
static inline bool is_address(const void *buffer)
{
    return (uintptr_t)buffer > (uintptr_t)SINEW_IN_PLACE;
}

/* What the program gave. A block for each rank, or without `counts` just one, of `count`. */
struct layout {
    const void *buffer;
    MPI_Count count;
    MPI_Datatype type;
    const void *counts;
    const void *offsets;       /* in extents, or with `types` in bytes */
    const MPI_Datatype *types; /* by block, instead of `type` */
    bool wide;
};

struct view {
    char *data;
    size_t bytes;      /* of a block, where all are equal */
    struct copy *copy; /* NULL unless packed */
    int code;          /* after a failure the view is empty */
};

/* Fills `arrays` with the blocks' sizes, and then their offsets. */
struct view view_of_layout(const struct layout *layout, int blocks, size_t *arrays, enum use use);
int copy_finish(struct copy *copy, int code);

/* `blocks` times `count` elements in a row. The view's `bytes` are those of `count`. */
static ALWAYS_INLINE struct view view_of(const void *buffer, MPI_Count count, MPI_Datatype type,
                                         int blocks, enum use use)
{
    size_t size = basic_type_of(type)->size;
    if (likely(size && (uint64_t)count <= INT32_MAX && is_address(buffer)))
        return (struct view){.data = (char *)buffer, .bytes = count * size};
    struct layout layout = {.buffer = buffer, .type = type};
    if (__builtin_mul_overflow(count, blocks, &layout.count)) layout.count = -1;
    size_t arrays[2] = {0};
    struct view view = view_of_layout(&layout, 1, arrays, use);
    view.bytes = arrays[0] / blocks;
    return view;
}

/* A block for each rank, described in `arrays`. */
static ALWAYS_INLINE struct view view_by_rank(const struct comm *own, const void *buffer,
                                              const void *counts, const void *offsets,
                                              MPI_Datatype type, bool wide, size_t *arrays,
                                              enum use use)
{
    size_t size = basic_type_of(type)->size;
    int ranks = own->size;
    if (unlikely(!counts || !offsets)) return (struct view){.code = MPI_ERR_ARG};
    uint64_t all = 0;
    for (int rank = 0; rank < ranks; rank++) {
        uint64_t count = count_at(counts, rank, wide);
        uint64_t offset = offset_at(offsets, rank, wide);
        all |= count | offset;
        arrays[rank] = count * size;
        arrays[ranks + rank] = offset * size;
    }
    if (likely(size && is_address(buffer) && all <= INT32_MAX))
        return (struct view){.data = (char *)buffer};
    struct layout layout = {
        .buffer = buffer, .type = type, .counts = counts, .offsets = offsets, .wide = wide};
    return view_of_layout(&layout, ranks, arrays, use);
}

/* After `code` MPI_SUCCESS, unpacks what was written. Returns the call's code. */
static ALWAYS_INLINE int view_close(const struct view *view, int code)
{
    return unlikely(view->copy) ? copy_finish(view->copy, code) : code;
}
