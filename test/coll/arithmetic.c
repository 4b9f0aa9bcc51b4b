/* What the types and operations compute. test/api/collectives.c has the plain ones. */
#include "trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* By the format's definition. Infinity counts as the next power of two. */
static double magnitude_of(unsigned half, int fraction_bits)
{
    int exponent = (int)(half & 0x7fff) >> fraction_bits, bias = (1 << (14 - fraction_bits)) - 1;
    unsigned fraction = half % (1U << fraction_bits) + (exponent ? 1U << fraction_bits : 0);
    return ldexp(fraction, (exponent ? exponent : 1) - bias - fraction_bits);
}

static double value_of(unsigned half, int fraction_bits)
{
    unsigned infinity = 0x7fff >> fraction_bits << fraction_bits, size = half & 0x7fff;
    double value = size < infinity    ? magnitude_of(half, fraction_bits)
                   : size == infinity ? INFINITY
                                      : NAN;
    return half >> 15 ? -value : value;
}

static bool is_nearest(unsigned half, double exact, int fraction_bits)
{
    unsigned infinity = 0x7fff >> fraction_bits << fraction_bits, size = half & 0x7fff;
    if (isnan(exact) || size > infinity) return isnan(exact) && size > infinity;
    double own = magnitude_of(size, fraction_bits), wanted = fabs(exact);
    double low = size ? (own + magnitude_of(size - 1, fraction_bits)) / 2 : 0;
    double high = size < infinity ? (own + magnitude_of(size + 1, fraction_bits)) / 2 : INFINITY;
    return half >> 15 == !!signbit(exact) &&
           (size % 2 ? low < wanted && wanted < high : low <= wanted && wanted <= high);
}

/* Rank 0 has every value, and rank 1 a mixture of near and far ones. */
ON_RANKS(rounds_halves_to_nearest_even)
{
    enum { ALL = 1 << 16 };
    static uint16_t operands[2][ALL], result[ALL];
    uint64_t random = 1;
    for (unsigned i = 0; i < ALL; i++) {
        operands[0][i] = i;
        operands[1][i] = (random_below(&random, ALL) & (i % 2 ? 0xffff : 0x8fff)) ^ (i % 2 ? 0 : i);
    }
    for (sinew_type type = SINEW_FLOAT16; ranks == 2 && type <= SINEW_BFLOAT16; type++)
        for (sinew_op op = SINEW_SUM; op <= SINEW_MAX; op++) {
            int bits = type == SINEW_FLOAT16 ? 10 : 7;
            EXPECT_OK(sinew_allreduce(world, operands[rank], result, ALL, type, op, NULL));
            for (unsigned i = 0; i < ALL; i++) {
                double a = value_of(operands[0][i], bits), b = value_of(operands[1][i], bits);
                double exact[] = {0, a + b, a * b, b < a ? b : a, b > a ? b : a};
                EXPECT_THAT(is_nearest(result[i], exact[op], bits),
                            "type %u, op %u: %x and %x gave %x", type, op, operands[0][i],
                            operands[1][i], result[i]);
            }
        }
}

/* Element i has as many true ranks as i says, whose bits do not overlap. */
ON_RANKS(treats_any_nonzero_integer_as_true)
{
    for (sinew_op op = SINEW_LOGICAL_AND; ranks > 1 && op <= SINEW_LOGICAL_XOR; op++) {
        int8_t bytes[100];
        uint64_t words[100];
        for (int i = 0; i < 100; i++) {
            bytes[i] = (int8_t)(rank < i % (ranks + 1) ? 2 << rank % 6 : 0);
            words[i] = (uint64_t)bytes[i] << 40;
        }
        EXPECT_OK(sinew_allreduce(world, SINEW_IN_PLACE, bytes, 100, SINEW_INT8, op, NULL));
        EXPECT_OK(sinew_allreduce(world, SINEW_IN_PLACE, words, 100, SINEW_UINT64, op, NULL));
        for (int i = 0; i < 100; i++) {
            int trues = i % (ranks + 1), wanted[] = {trues == ranks, trues > 0, trues % 2};
            EXPECT(bytes[i] == wanted[op - SINEW_LOGICAL_AND] && words[i] == (uint64_t)bytes[i]);
        }
    }
}

/* Values have both signs and often tie. There are enough for whole vectors and a remainder. */
enum { PAIRS = 77 };

static int value_at(int from, int i)
{
    return (i / 3 * (from + 1) + i) % 5 - 2;
}

static int32_t location_at(int from, int i)
{
    return (from * 7 + i) % 11 * 100000 - 500000 + from;
}

static int winner_at(sinew_op op, int i)
{
    int best = 0;
    for (int from = 1; from < ranks; from++) {
        int lead = (value_at(from, i) - value_at(best, i)) * (op == SINEW_MIN_AT ? -1 : 1);
        if (lead > 0 || (lead == 0 && location_at(from, i) < location_at(best, i))) best = from;
    }
    return best;
}

/* Padding differs from rank to rank, and must not count. */
#define LOCATE(value_type, type)                                                                   \
    for (sinew_op op = SINEW_MIN_AT; op <= SINEW_MAX_AT; op++) {                                   \
        struct {                                                                                   \
            value_type value;                                                                      \
            int32_t at;                                                                            \
        } pairs[PAIRS];                                                                            \
        memset(pairs, 0x5b * rank, sizeof pairs);                                                  \
        for (int i = 0; i < PAIRS; i++) {                                                          \
            pairs[i].value = (value_type)value_at(rank, i);                                        \
            pairs[i].at = location_at(rank, i);                                                    \
        }                                                                                          \
        EXPECT_OK(sinew_allreduce(world, SINEW_IN_PLACE, pairs, PAIRS, type, op, NULL));           \
        for (int i = 0; i < PAIRS; i++)                                                            \
            EXPECT((int)pairs[i].value == value_at(winner_at(op, i), i) &&                         \
                   pairs[i].at == location_at(winner_at(op, i), i));                               \
    }

ON_RANKS(locates_extremes)
{
    LOCATE(int16_t, SINEW_INT16_AT)
    LOCATE(int32_t, SINEW_INT32_AT)
    LOCATE(int64_t, SINEW_INT64_AT)
    LOCATE(float, SINEW_FLOAT32_AT)
    LOCATE(double, SINEW_FLOAT64_AT)
}

/* An element's first byte comes from its left operand, its last from its right, and the rest add.
 */
static void join(const void *left, void *right, size_t count, sinew_type type, void *user)
{
    size_t bytes = *(size_t *)user;
    EXPECT(type == SINEW_OPAQUE(bytes));
    for (size_t i = 0; i < count * bytes; i++) {
        uint8_t a = ((const uint8_t *)left)[i], *b = (uint8_t *)right + i;
        *b = i % bytes == 0 ? a : i % bytes == bytes - 1 ? *b : a + *b;
    }
}

ON_RANKS(never_splits_an_opaque_element)
{
    static size_t sizes[] = {3, 2047, 70001};
    for (size_t *bytes = sizes; bytes < sizes + COUNT_OF(sizes); bytes++) {
        size_t count = 150000 / *bytes;
        sinew_op op = 0;
        EXPECT_OK(sinew_op_create(world, join, bytes, 0, &op));
        uint8_t *data = memset(allocate(count * *bytes), rank + 1, count * *bytes);
        EXPECT_OK(
            sinew_allreduce(world, SINEW_IN_PLACE, data, count, SINEW_OPAQUE(*bytes), op, NULL));
        for (size_t i = 0, at = 0; i < count * *bytes; at = ++i % *bytes)
            EXPECT_EQUAL(data[i], at == 0            ? 1
                                  : at == *bytes - 1 ? ranks
                                                     : ranks * (ranks + 1) / 2 % 256);
        EXPECT_OK(sinew_op_free(world, op));
        free(data);
    }
}

static void add_up(sinew_comm *comm, const float *send, float *sums, size_t count)
{
    memset(sums, 0, 4 * count * sizeof *sums);
    EXPECT_OK(sinew_allreduce(comm, send, sums, count, SINEW_FLOAT32, SINEW_SUM, NULL));
    EXPECT_OK(
        sinew_reduce(comm, send, sums + count, count, SINEW_FLOAT32, SINEW_SUM, ranks - 1, NULL));
    EXPECT_OK(sinew_scan(comm, send, sums + 2 * count, count, SINEW_FLOAT32, SINEW_SUM, NULL));
    EXPECT_OK(sinew_reduce_scatter(comm, send, sums + 3 * count, count / ranks, SINEW_FLOAT32,
                                   SINEW_SUM, NULL));
}

/* These sums depend on their order. The other context has no shared memory for collectives, and a
 * model that makes other choices. */
ON_RANKS(gives_the_same_bits_whatever_the_timing_and_algorithm)
{
    enum { MOST = 20000 };
    static float send[MOST], first[4 * MOST], again[4 * MOST];
    sinew_comm *other = world_open("arena_size=0 network_latency=1 network_overhead=1");
    uint64_t random = rank;
    for (size_t i = 0; i < MOST; i++)
        send[i] = ((float)random_below(&random, 2000001) - 1e6F) /
                  (float)(1 + random_below(&random, 9999));
    for (size_t count = 50; count <= MOST; count *= 400) {
        add_up(other, send, first, count);
        for (size_t i = 0; rank == ranks - 1 && i < count; i++)
            EXPECT(first[i] == first[count + i]);
        EXPECT_OK(sinew_bcast(world, first, count * sizeof *first, 0, NULL));
        for (int late = 0; late < ranks; late += 1 + ranks / 3) {
            if (rank == late) nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
            add_up(world, send, again, count);
            for (size_t i = 0; i < 4 * count; i++) EXPECT(first[i] == again[i]);
        }
    }
    EXPECT_OK(sinew_finalize(other));
}
