/* The arithmetic of reductions. */
#pragma once

#include <sinew.h>

struct reduction {
    /* result[i] = left[i] op right[i]. `result` may be either operand, and none need be aligned. */
    void (*combine)(void *result, const void *left, const void *right, size_t count);
    size_t element_bytes;
};

int reduction_find(sinew_type type, sinew_op op, struct reduction *reduction);
