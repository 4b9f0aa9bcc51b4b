/* The arithmetic of reductions. */
#pragma once

#include <sinew.h>

struct reduction {
    /* result[i] = left[i] op right[i]. `result` may be either operand, and none need be aligned. */
    void (*combine)(void *result, const void *left, const void *right, size_t count);
    size_t element_bytes;
};

/* For a collective of `kind` whose ranks must agree on both. */
static inline uint64_t reduction_signature(uint8_t kind, sinew_type type, sinew_op op)
{
    return kind | (uint64_t)type << 8 | (uint64_t)op << 32;
}

int reduction_find(sinew_type type, sinew_op op, struct reduction *reduction);
