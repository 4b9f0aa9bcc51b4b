/* The loops of the built-in reductions. */
#pragma once

#include <sinew.h>

/* result[i] = left[i] op right[i]. `result` may be either operand, and none need be aligned. */
typedef void kernel(void *result, const void *left, const void *right, size_t count);

enum { KERNEL_TYPES = SINEW_FLOAT64_AT + 1, KERNEL_OPS = SINEW_MAX_AT + 1 };

/* By type; 0 for none. */
extern const uint8_t kernel_element_bytes[KERNEL_TYPES];

/* For the widest vectors of this processor. NULL if the two do not go together. */
kernel *kernel_find(sinew_type type, sinew_op op);
