#include "mpi/views.h"

#include "mpi/packing.h"

#include <stdalign.h>
#include <stdlib.h>

struct copy {
    struct layout layout;
    int blocks;
    enum use use;
    alignas(max_align_t) char data[];
};

struct block {
    MPI_Datatype type;
    struct shape shape;
    MPI_Count count;
    uintptr_t address; /* no pointer, since the buffer may be MPI_BOTTOM */
    size_t bytes;
};

/* `block` starts zeroed, and keeps its shape from one call to the next. */
static int find_block(const struct layout *layout, int index, struct block *block)
{
    block->count = layout->counts ? count_at(layout->counts, index, layout->wide) : layout->count;
    block->bytes = 0;
    /* Programs leave the type and offset of an empty block unset. */
    if (block->count <= 0) return block->count ? MPI_ERR_COUNT : MPI_SUCCESS;
    MPI_Datatype type = layout->types ? layout->types[index] : layout->type;
    int code =
        block->shape.size && type == block->type ? MPI_SUCCESS : shape_of(type, &block->shape);
    if (code != MPI_SUCCESS) return code;
    block->type = type;
    uintptr_t offset = layout->counts ? offset_at(layout->offsets, index, layout->wide) : 0;
    block->address = (uintptr_t)layout->buffer + offset * (layout->types ? 1 : block->shape.extent);
    return __builtin_mul_overflow(block->count, block->shape.size, &block->bytes) ? MPI_ERR_COUNT
                                                                                  : MPI_SUCCESS;
}

static int copy_blocks(struct copy *copy, enum direction direction)
{
    struct block block = {0};
    char *packed = copy->data;
    int code = MPI_SUCCESS;
    for (int i = 0; i < copy->blocks && code == MPI_SUCCESS; i++, packed += block.bytes) {
        code = find_block(&copy->layout, i, &block);
        if (code == MPI_SUCCESS)
            code = packing_copy(direction, (void *)block.address, block.count, block.type, packed,
                                block.bytes);
    }
    return code;
}

static struct view view_of_copy(const struct layout *layout, int blocks, size_t *arrays,
                                enum use use)
{
    size_t total = 0;
    for (int i = 0; i < blocks; i++) {
        arrays[blocks + i] = total;
        if (arrays[i] > PTRDIFF_MAX - total) return (struct view){.code = MPI_ERR_COUNT};
        total += arrays[i];
    }
    struct copy *copy = malloc(sizeof *copy + total);
    if (!copy) return (struct view){.code = MPI_ERR_NO_MEM};
    *copy = (struct copy){*layout, blocks, use};
    int code = use & READ ? copy_blocks(copy, PACK) : MPI_SUCCESS;
    if (code == MPI_SUCCESS) return (struct view){.data = copy->data, .copy = copy};
    free(copy);
    return (struct view){.code = code};
}

struct view view_of_layout(const struct layout *layout, int blocks, size_t *arrays, enum use use)
{
    struct block block = {0};
    bool packed = true;
    uintptr_t lowest = UINTPTR_MAX; /* MPI's offsets may be negative, but not Sinew's */
    for (int i = 0; i < blocks; i++) {
        int code = find_block(layout, i, &block);
        if (code != MPI_SUCCESS) return (struct view){.code = code};
        arrays[i] = block.bytes;
        if (!block.bytes) continue;
        packed &= shape_is_packed(&block.shape, block.count);
        arrays[blocks + i] = block.address + block.shape.start;
        lowest = min_size(lowest, arrays[blocks + i]);
    }
    if (!packed) return view_of_copy(layout, blocks, arrays, use);
    for (int i = 0; i < blocks; i++)
        arrays[blocks + i] = arrays[i] ? arrays[blocks + i] - lowest : 0;
    return (struct view){.data = lowest == UINTPTR_MAX ? NULL : (char *)lowest};
}

int copy_finish(struct copy *copy, int code)
{
    if (code == MPI_SUCCESS && copy->use & WRITTEN) code = copy_blocks(copy, UNPACK);
    free(copy);
    return code;
}
