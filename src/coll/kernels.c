/* Each loop is written once, and compiled for each width of vector. All widths give the same bits,
 * since every result is one rounded operation on two elements. */
#include "coll/kernels.h"

#include "util/compiler.h"

#include <stdbool.h>
#include <string.h>

/* ---- Sixteen-bit floats, without branches so that they vectorise ------------------------------
 */

static ALWAYS_INLINE float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static ALWAYS_INLINE double double_of_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static ALWAYS_INLINE uint32_t bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static ALWAYS_INLINE uint32_t choose(bool condition, uint32_t yes, uint32_t no)
{
    return no ^ ((yes ^ no) & -(uint32_t)condition);
}

#define EXPONENT(field) ((uint32_t)(field) << 23)
#define MAGNITUDE 0x7fffffffU

/* The exponents' biases differ by 112, so the least normal half has 113 as a float. */
static ALWAYS_INLINE float widen_float16(uint32_t half)
{
    uint32_t bits = (half & 0x7fff) << 13;
    uint32_t subnormal = bits_of_float(float_of_bits(bits + EXPONENT(113)) - 0x1p-14F) & MAGNITUDE;
    uint32_t normal = bits + choose(bits >= EXPONENT(31), EXPONENT(224), EXPONENT(112));
    return float_of_bits(choose(bits < EXPONENT(1), subnormal, normal) | (half & 0x8000) << 16);
}

/* To nearest, and ties to even. Beside 0.5, a float's last place is that of a subnormal half. */
static ALWAYS_INLINE uint16_t narrow_float16(float value)
{
    uint32_t bits = bits_of_float(value) & MAGNITUDE;
    uint32_t subnormal = bits_of_float(float_of_bits(bits) + 0.5F) - bits_of_float(0.5F);
    uint32_t normal = (bits - EXPONENT(112) + 0xfff + (bits >> 13 & 1)) >> 13;
    uint32_t beyond = choose(bits > EXPONENT(255), 0x7e00, 0x7c00);
    uint32_t finite = choose(bits < EXPONENT(113), subnormal, normal);
    return choose(bits >= EXPONENT(143), beyond, finite) | (bits_of_float(value) >> 16 & 0x8000);
}

static ALWAYS_INLINE float widen_bfloat16(uint32_t half)
{
    return float_of_bits(half << 16);
}

/* A NaN that came of two bfloat16 has no low bits, so rounding leaves it one. */
static ALWAYS_INLINE uint16_t narrow_bfloat16(float value)
{
    uint32_t bits = bits_of_float(value);
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* ---- The list: each entry has a name, a type and an expression of `a` and `b` -----------------
 */

/* NOLINTBEGIN(bugprone-macro-parentheses): some of the arguments are types. */
#define ORDER(EACH, name, type)                                                                    \
    EACH(min_##name, type, b < a ? b : a)                                                          \
    EACH(max_##name, type, b > a ? b : a)

/* Only the order depends on the sign. Unsigned sums and products wrap. */
#define INTEGERS(EACH, bits)                                                                       \
    ORDER(EACH, int##bits, int##bits##_t)                                                          \
    ORDER(EACH, uint##bits, uint##bits##_t)                                                        \
    EACH(sum_##bits, uint##bits##_t, a + b)                                                        \
    EACH(product_##bits, uint##bits##_t, 1U * a * b)                                               \
    EACH(and_##bits, uint##bits##_t, a &b)                                                         \
    EACH(or_##bits, uint##bits##_t, a | b)                                                         \
    EACH(xor_##bits, uint##bits##_t, a ^ b)                                                        \
    EACH(both_##bits, uint##bits##_t, (a != 0) & (b != 0))                                         \
    EACH(either_##bits, uint##bits##_t, (a | b) != 0)                                              \
    EACH(one_##bits, uint##bits##_t, (a != 0) ^ (b != 0))

#define FLOATS(EACH, name, type)                                                                   \
    ORDER(EACH, name, type)                                                                        \
    EACH(sum_##name, type, a + b)                                                                  \
    EACH(product_##name, type, a *b)

#define HALVES(EACH, name)                                                                         \
    EACH(min_##name, uint16_t, choose(widen_##name(b) < widen_##name(a), b, a))                    \
    EACH(max_##name, uint16_t, choose(widen_##name(b) > widen_##name(a), b, a))                    \
    EACH(sum_##name, uint16_t, narrow_##name(widen_##name(a) + widen_##name(b)))                   \
    EACH(product_##name, uint16_t, narrow_##name(widen_##name(a) * widen_##name(b)))

#define LOOP(name, target, type, expression)                                                       \
    static target void name(void *result, const void *left, const void *right, size_t count)       \
    {                                                                                              \
        typedef type __attribute__((aligned(1), may_alias)) loose;                                 \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++)                                     \
        {                                                                                          \
            type a = ((const loose *)left)[i], b = ((const loose *)right)[i];                      \
            ((loose *)result)[i] = (type)(expression);                                             \
        }                                                                                          \
    }

#define DEFINE(name, type, expression) AT_ALL_WIDTHS(LOOP, name, type, expression)

/* ---- With a location. An element is taken as two equal words, since only those vectorise ----- */

/* The field that begins a word, without the padding after it. An integer keeps only its order. */
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define INTEGER_IN(word, type, bits) ((int##bits##_t)((word) << (bits - 8 * sizeof(type))))
#else
#define INTEGER_IN(word, type, bits) ((int##bits##_t)(word) >> (bits - 8 * sizeof(type)))
#endif
#define FLOAT_IN(word, type, bits) type##_of_bits(word)

/* The winner is copied whole, so that even its padding is the same on all ranks. */
#define LOCATE(name, target, type, bits, VALUE_IN, beats)                                          \
    static target void name(void *result, const void *left, const void *right, size_t count)       \
    {                                                                                              \
        typedef uint##bits##_t word;                                                               \
        typedef word __attribute__((aligned(1), may_alias)) loose;                                 \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++)                                     \
        {                                                                                          \
            word a = ((const loose *)left)[2 * i], a_at = ((const loose *)left)[2 * i + 1];        \
            word b = ((const loose *)right)[2 * i], b_at = ((const loose *)right)[2 * i + 1];      \
            word is_better = VALUE_IN(b, type, bits) beats VALUE_IN(a, type, bits);                \
            word is_equal = VALUE_IN(b, type, bits) == VALUE_IN(a, type, bits);                    \
            word is_earlier = INTEGER_IN(b_at, int32_t, bits) < INTEGER_IN(a_at, int32_t, bits);   \
            word wins = -(is_better | (is_equal & is_earlier));                                    \
            ((loose *)result)[2 * i] = a ^ ((a ^ b) & wins);                                       \
            ((loose *)result)[2 * i + 1] = a_at ^ ((a_at ^ b_at) & wins);                          \
        }                                                                                          \
    }

#define LOCATED(name, type, bits, VALUE_IN)                                                        \
    struct name {                                                                                  \
        type value;                                                                                \
        int32_t location;                                                                          \
    };                                                                                             \
    _Static_assert(sizeof(struct name) == 2 * sizeof(uint##bits##_t), "two words");                \
    AT_ALL_WIDTHS(LOCATE, min_##name, type, bits, VALUE_IN, <)                                     \
    AT_ALL_WIDTHS(LOCATE, max_##name, type, bits, VALUE_IN, >)
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- The widths ------------------------------------------------------------------------------ */

/* Elsewhere, the vectors that every processor has are the ones to use: NEON on Arm. */
#if defined(__x86_64__)
enum { WIDTHS = 3 };
#define AT_ALL_WIDTHS(FORM, name, ...)                                                             \
    FORM(name, , __VA_ARGS__)                                                                      \
    FORM(name##_avx2, __attribute__((target("avx2"))), __VA_ARGS__)                                \
    FORM(name##_avx512, __attribute__((target("avx512bw,avx512dq,avx512vl"))), __VA_ARGS__)
#define ALL_WIDTHS(name)                                                                           \
    {                                                                                              \
        name, name##_avx2, name##_avx512                                                           \
    }

static int widest(void)
{
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return 2;
    return __builtin_cpu_supports("avx2") ? 1 : 0;
}
#else
enum { WIDTHS = 1 };
#define AT_ALL_WIDTHS(FORM, name, ...) FORM(name, , __VA_ARGS__)
#define ALL_WIDTHS(name)                                                                           \
    {                                                                                              \
        name                                                                                       \
    }
#define widest() 0
#endif

INTEGERS(DEFINE, 8)
INTEGERS(DEFINE, 16)
INTEGERS(DEFINE, 32)
INTEGERS(DEFINE, 64)
FLOATS(DEFINE, float32, float)
FLOATS(DEFINE, float64, double)
HALVES(DEFINE, float16)
HALVES(DEFINE, bfloat16)

LOCATED(int16_at, int16_t, 32, INTEGER_IN)
LOCATED(int32_at, int32_t, 32, INTEGER_IN)
LOCATED(int64_at, int64_t, 64, INTEGER_IN)
LOCATED(float32_at, float, 32, FLOAT_IN)
LOCATED(float64_at, double, 64, FLOAT_IN)

#define ARITHMETIC_OF(name, ordered)                                                               \
    [SINEW_SUM] = ALL_WIDTHS(sum_##name), [SINEW_PRODUCT] = ALL_WIDTHS(product_##name),            \
    [SINEW_MIN] = ALL_WIDTHS(min_##ordered), [SINEW_MAX] = ALL_WIDTHS(max_##ordered)
#define INTEGER_OF(sign, bits)                                                                     \
    ARITHMETIC_OF(bits, sign##bits),                                                               \
        [SINEW_BIT_AND] = ALL_WIDTHS(and_##bits), [SINEW_BIT_OR] = ALL_WIDTHS(or_##bits),          \
        [SINEW_BIT_XOR] = ALL_WIDTHS(xor_##bits), [SINEW_LOGICAL_AND] = ALL_WIDTHS(both_##bits),   \
        [SINEW_LOGICAL_OR] = ALL_WIDTHS(either_##bits),                                            \
        [SINEW_LOGICAL_XOR] = ALL_WIDTHS(one_##bits)
#define LOCATED_OF(name)                                                                           \
    [SINEW_MIN_AT] = ALL_WIDTHS(min_##name), [SINEW_MAX_AT] = ALL_WIDTHS(max_##name)

static kernel *const kernels[KERNEL_TYPES][KERNEL_OPS][WIDTHS] = {
    [SINEW_INT8] = {INTEGER_OF(int, 8)},
    [SINEW_INT16] = {INTEGER_OF(int, 16)},
    [SINEW_INT32] = {INTEGER_OF(int, 32)},
    [SINEW_INT64] = {INTEGER_OF(int, 64)},
    [SINEW_UINT8] = {INTEGER_OF(uint, 8)},
    [SINEW_UINT16] = {INTEGER_OF(uint, 16)},
    [SINEW_UINT32] = {INTEGER_OF(uint, 32)},
    [SINEW_UINT64] = {INTEGER_OF(uint, 64)},
    [SINEW_FLOAT32] = {ARITHMETIC_OF(float32, float32)},
    [SINEW_FLOAT64] = {ARITHMETIC_OF(float64, float64)},
    [SINEW_FLOAT16] = {ARITHMETIC_OF(float16, float16)},
    [SINEW_BFLOAT16] = {ARITHMETIC_OF(bfloat16, bfloat16)},
    [SINEW_INT16_AT] = {LOCATED_OF(int16_at)},
    [SINEW_INT32_AT] = {LOCATED_OF(int32_at)},
    [SINEW_INT64_AT] = {LOCATED_OF(int64_at)},
    [SINEW_FLOAT32_AT] = {LOCATED_OF(float32_at)},
    [SINEW_FLOAT64_AT] = {LOCATED_OF(float64_at)},
};

const uint8_t kernel_element_bytes[KERNEL_TYPES] = {
    [SINEW_INT8] = 1,
    [SINEW_INT16] = 2,
    [SINEW_INT32] = 4,
    [SINEW_INT64] = 8,
    [SINEW_UINT8] = 1,
    [SINEW_UINT16] = 2,
    [SINEW_UINT32] = 4,
    [SINEW_UINT64] = 8,
    [SINEW_FLOAT32] = 4,
    [SINEW_FLOAT64] = 8,
    [SINEW_FLOAT16] = 2,
    [SINEW_BFLOAT16] = 2,
    [SINEW_INT16_AT] = sizeof(struct int16_at),
    [SINEW_INT32_AT] = sizeof(struct int32_at),
    [SINEW_INT64_AT] = sizeof(struct int64_at),
    [SINEW_FLOAT32_AT] = sizeof(struct float32_at),
    [SINEW_FLOAT64_AT] = sizeof(struct float64_at),
};

kernel *kernel_find(sinew_type type, sinew_op op)
{
    return kernels[type][op][widest()];
}
