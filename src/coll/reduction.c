#include "coll/reduction.h"

#include "util/error.h"

#include <string.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): some of the arguments are types. */
#define COMBINE(name, type, expression)                                                            \
    static void name(void *result, const void *left, const void *right, size_t count)              \
    {                                                                                              \
        for (size_t at = 0; at < count * sizeof(type); at += sizeof(type)) {                       \
            type a, b;                                                                             \
            memcpy(&a, (const char *)left + at, sizeof a);                                         \
            memcpy(&b, (const char *)right + at, sizeof b);                                        \
            a = (type)(expression);                                                                \
            memcpy((char *)result + at, &a, sizeof a);                                             \
        }                                                                                          \
    }

/* Sums and products are formed in `wide`, which for integers is unsigned so that they wrap. */
#define ARITHMETIC(name, type, wide)                                                               \
    COMBINE(sum_##name, type, (wide)a + (wide)b)                                                   \
    COMBINE(product_##name, type, (wide)a *(wide)b)                                                \
    COMBINE(min_##name, type, b < a ? b : a)                                                       \
    COMBINE(max_##name, type, b > a ? b : a)

#define INTEGERS(bits)                                                                             \
    ARITHMETIC(int##bits, int##bits##_t, uint64_t)                                                 \
    ARITHMETIC(uint##bits, uint##bits##_t, uint64_t)                                               \
    COMBINE(and_##bits, uint##bits##_t, a &b)                                                      \
    COMBINE(or_##bits, uint##bits##_t, a | b)                                                      \
    COMBINE(xor_##bits, uint##bits##_t, a ^ b)
/* NOLINTEND(bugprone-macro-parentheses) */

INTEGERS(8)
INTEGERS(16)
INTEGERS(32)
INTEGERS(64)
ARITHMETIC(float32, float, float)
ARITHMETIC(float64, double, double)

#define ARITHMETIC_OF(name)                                                                        \
    [SINEW_SUM] = sum_##name, [SINEW_PRODUCT] = product_##name, [SINEW_MIN] = min_##name,          \
    [SINEW_MAX] = max_##name
#define BITWISE_OF(bits)                                                                           \
    [SINEW_BIT_AND] = and_##bits, [SINEW_BIT_OR] = or_##bits, [SINEW_BIT_XOR] = xor_##bits

static const struct {
    size_t bytes;
    void (*combine[SINEW_BIT_XOR + 1])(void *, const void *, const void *, size_t);
} types[] = {
    [SINEW_INT8] = {1, {ARITHMETIC_OF(int8), BITWISE_OF(8)}},
    [SINEW_INT16] = {2, {ARITHMETIC_OF(int16), BITWISE_OF(16)}},
    [SINEW_INT32] = {4, {ARITHMETIC_OF(int32), BITWISE_OF(32)}},
    [SINEW_INT64] = {8, {ARITHMETIC_OF(int64), BITWISE_OF(64)}},
    [SINEW_UINT8] = {1, {ARITHMETIC_OF(uint8), BITWISE_OF(8)}},
    [SINEW_UINT16] = {2, {ARITHMETIC_OF(uint16), BITWISE_OF(16)}},
    [SINEW_UINT32] = {4, {ARITHMETIC_OF(uint32), BITWISE_OF(32)}},
    [SINEW_UINT64] = {8, {ARITHMETIC_OF(uint64), BITWISE_OF(64)}},
    [SINEW_FLOAT32] = {4, {ARITHMETIC_OF(float32)}},
    [SINEW_FLOAT64] = {8, {ARITHMETIC_OF(float64)}},
};

int reduction_find(sinew_type type, sinew_op op, struct reduction *reduction)
{
    if (type >= COUNT_OF(types) || !types[type].bytes)
        return fail(SINEW_ERR_ARGUMENT, "%u is not a sinew_type", type);
    if (op == 0 || op >= COUNT_OF(types[type].combine))
        return fail(SINEW_ERR_ARGUMENT, "%u is not a sinew_op that reduces", op);
    if (!types[type].combine[op])
        return fail(SINEW_ERR_ARGUMENT, "a bitwise operation needs an integer type");
    *reduction = (struct reduction){types[type].combine[op], types[type].bytes};
    return SINEW_OK;
}
