/* The arithmetic of reductions: built-in operations, and those of the user. */
#pragma once

#include "coll/kernels.h"
#include "coll/signature.h"
#include "core/comm.h"

/* Elements up to this size are combined in blocks on the stack. */
#define REDUCTION_BLOCK (2 * KIB)

struct user_op {
    sinew_combiner *combine; /* NULL for an id that is free */
    void *user;
    bool commutes;
};

struct reduction {
    kernel *combine; /* NULL for a user's operation, which needs all that follows */
    size_t element_bytes;
    struct user_op own;
    sinew_type type;
    void *spare; /* the caller provides room for an element beyond REDUCTION_BLOCK */
};

/* For a collective of `kind` whose ranks must agree on both. `op` is not a user's. */
static inline uint64_t reduction_signature(uint8_t kind, sinew_type type, sinew_op op)
{
    return kind | type % 32 << SIGNATURE_TYPE | op % 16 << SIGNATURE_OP;
}

/* Among the built-in operations. */
int reduction_find(sinew_type type, sinew_op op, struct reduction *reduction);

/* Among all, adding to `signature`. Without the lock. */
int reduction_find_any(struct context *context, sinew_type type, sinew_op op,
                       struct reduction *reduction, uint64_t *signature);

static inline bool reduction_commutes(const struct reduction *reduction)
{
    return reduction->combine || reduction->own.commutes;
}

void reduction_apply_own(const struct reduction *reduction, void *result, const void *left,
                         const void *right, size_t count);

/* As a kernel does. */
static inline void reduction_apply(const struct reduction *reduction, void *result,
                                   const void *left, const void *right, size_t count)
{
    if (likely(reduction->combine))
        reduction->combine(result, left, right, count);
    else
        reduction_apply_own(reduction, result, left, right, count);
}

/* The one order in which `size` operands are combined: the first are paired off, so that a power of
 * two of leaves is left, and those form a balanced tree. No operand changes sides. */
struct pairing {
    int leaves;
    int pairs;
};

static inline struct pairing pairing_of(int size)
{
    int leaves = 1 << (31 - __builtin_clz(size));
    return (struct pairing){leaves, size - leaves};
}

static inline int pairing_leaf(struct pairing pairing, int operand)
{
    return operand < 2 * pairing.pairs ? operand / 2 : operand - pairing.pairs;
}

static inline int pairing_first_operand(struct pairing pairing, int leaf)
{
    return leaf < pairing.pairs ? 2 * leaf : leaf + pairing.pairs;
}

enum { REDUCTION_OPERANDS_MAX = 1024 };

/* Combines `count` elements from `offset` bytes into each of two or more operands, in that order.
 * The elements fit a block, and `result` may be that part of any operand. */
void reduction_fold(const struct reduction *reduction, char *result, const char *const *operands,
                    int size, size_t offset, size_t count);
