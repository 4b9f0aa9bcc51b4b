#include "coll/blocks.h"

int blocks_check_slowly(const char *role, const struct blocks *blocks, int size)
{
    if (!blocks->bytes && size)
        return fail(SINEW_ERR_ARGUMENT, "the array of %s sizes is NULL", role);
    size_t end = 0;
    for (int rank = 0; rank < size; rank++) {
        size_t bytes = blocks->bytes[rank];
        size_t offset = blocks->offsets ? blocks->offsets[rank] : end;
        if (!bytes) continue;
        if (__builtin_add_overflow(offset, bytes, &end) || end > PTRDIFF_MAX)
            return fail(SINEW_ERR_ARGUMENT,
                        "%s block %d, of %zu bytes at offset %zu, ends beyond any memory", role,
                        rank, bytes, offset);
        if (!blocks->base) return buffer_check(role, NULL, bytes);
    }
    return SINEW_OK;
}

void blocks_spell_out(struct blocks *blocks, int size, size_t *room, bool keep)
{
    if (!blocks->bytes || keep) {
        for (int rank = 0; rank < size; rank++)
            room[rank] = blocks->bytes ? blocks->bytes[rank] : blocks->bytes_each;
        blocks->bytes = room;
    }
    if (!blocks->offsets || keep) {
        size_t *offsets = room + size;
        size_t packed = 0;
        for (int rank = 0; rank < size; packed += blocks->bytes[rank++])
            offsets[rank] = blocks->offsets ? blocks->offsets[rank] : packed;
        blocks->offsets = offsets;
    }
}
