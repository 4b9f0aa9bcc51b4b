/* Barrier, bcast, allgather and allreduce. */
#include "support/ranks.h"

#include <stdlib.h>
#include <string.h>

enum { GUARD = 16 };

static const size_t sizes[] = {1, 47, 1000, 4097, 70001, 600 * KIB + 3};

/* A pattern, then a guard. */
static char *guarded_new(size_t bytes, uint64_t seed)
{
    char *data = allocate(bytes + GUARD);
    pattern_fill(data, bytes, seed);
    pattern_fill(data + bytes, GUARD, rank);
    return data;
}

static void guarded_free(char *data, size_t bytes)
{
    EXPECT_PATTERN(data + bytes, GUARD, rank);
    free(data);
}

/* All ranks are on one machine, so they share a clock. */
ON_RANKS(holds_all_until_the_last_arrives)
{
    for (int late = 0; late < ranks; late++) {
        if (rank == late) nanosleep(&(struct timespec){.tv_nsec = 2 * MILLISECOND}, NULL);
        int64_t arrived = clock_now();
        EXPECT_OK(sinew_barrier(world, NULL));
        int64_t left = clock_now();
        EXPECT_OK(sinew_bcast(world, &arrived, sizeof arrived, late, NULL));
        EXPECT(left >= arrived);
    }
}

ON_RANKS(takes_null_for_no_bytes)
{
    EXPECT_OK(sinew_bcast(world, NULL, 0, ranks - 1, NULL));
    EXPECT_OK(sinew_allgather(world, NULL, NULL, 0, NULL));
    EXPECT_OK(sinew_allgather(world, SINEW_IN_PLACE, NULL, 0, NULL));
    EXPECT_OK(sinew_allreduce(world, NULL, NULL, 0, SINEW_FLOAT64, SINEW_SUM, NULL));
    EXPECT_OK(sinew_reduce(world, NULL, NULL, 0, SINEW_FLOAT64, SINEW_SUM, 0, NULL));
    EXPECT_OK(sinew_reduce_scatter(world, NULL, NULL, 0, SINEW_FLOAT64, SINEW_SUM, NULL));
    EXPECT_OK(sinew_scan(world, NULL, NULL, 0, SINEW_FLOAT64, SINEW_SUM, NULL));
    EXPECT_OK(sinew_exscan(world, NULL, NULL, 0, SINEW_FLOAT64, SINEW_SUM, NULL));
    EXPECT_OK(sinew_gather(world, NULL, NULL, 0, 0, NULL));
    EXPECT_OK(sinew_scatter(world, NULL, NULL, 0, 0, NULL));
    EXPECT_OK(sinew_alltoall(world, NULL, NULL, 0, NULL));

    size_t *none = allocate(ranks * sizeof *none);
    sinew_inbox inbox = {0};
    EXPECT_OK(sinew_allgatherv(world, NULL, NULL, none, NULL, NULL));
    EXPECT_OK(sinew_gatherv(world, NULL, 0, NULL, none, NULL, 0, NULL));
    EXPECT_OK(sinew_scatterv(world, NULL, none, NULL, NULL, 0, 0, NULL));
    EXPECT_OK(sinew_reduce_scatterv(world, NULL, NULL, none, SINEW_FLOAT64, SINEW_SUM, NULL));
    EXPECT_OK(sinew_alltoallv(world, NULL, none, NULL, NULL, none, NULL, NULL));
    EXPECT_OK(sinew_exchange(world, NULL, none, NULL, &inbox, NULL));
    EXPECT_OK(sinew_exchange_sparse(world, 0, NULL, NULL, NULL, NULL, &inbox, NULL));
    EXPECT_OK(sinew_reply(world, &inbox, NULL, NULL, SINEW_FLOAT64, SINEW_REPLACE, NULL));
    sinew_inbox_free(&inbox);
    free(none);
}

ON_RANKS(broadcasts_from_each_root)
{
    for (int root = 0; root < ranks; root++)
        for (size_t i = root % 2; i<COUNT_OF(sizes); i += ranks> 3 ? 2 : 1) {
            char *data = guarded_new(sizes[i], i + rank);
            EXPECT_OK(sinew_bcast(world, data, sizes[i], root, NULL));
            EXPECT_PATTERN(data, sizes[i], i + root);
            guarded_free(data, sizes[i]);
        }
}

ON_RANKS(gathers_from_all)
{
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t each = sizes[i / 2] / (i / 2 == COUNT_OF(sizes) - 1 ? ranks : 1);
        char *send = pattern_new(each, i + rank), *recv = guarded_new(each * ranks, 99);
        if (i % 2) memcpy(recv + each * rank, send, each);
        EXPECT_OK(sinew_allgather(world, i % 2 ? SINEW_IN_PLACE : send, recv, each, NULL));
        for (int r = 0; r < ranks; r++) EXPECT_PATTERN(recv + each * r, each, i + r);
        guarded_free(recv, each * ranks);
        free(send);
    }
}

static size_t width_of(sinew_type type)
{
    return type >= SINEW_FLOAT32 ? 4 << (type - SINEW_FLOAT32) : 1 << (type - SINEW_INT8) % 4;
}

/* Integers use all their bits, so sums and products wrap. Floats are small, so theirs are exact. */
static int64_t input_of(sinew_type type, int from, size_t index)
{
    uint64_t random = index * 64 + from, bits = random_below(&random, UINT64_MAX);
    if (type >= SINEW_FLOAT32) return bits & 4 ? 1 + (int64_t)(bits & 3) : -1 - (int64_t)(bits & 3);
    size_t spare = 64 - 8 * width_of(type);
    return type <= SINEW_INT64 ? (int64_t)bits >> spare : (int64_t)(bits >> spare);
}

static int64_t combine(sinew_type type, sinew_op op, uint64_t a, uint64_t b)
{
    bool lower = type == SINEW_UINT64 ? a < b : (int64_t)a < (int64_t)b;
    const uint64_t results[] = {
        [SINEW_SUM] = a + b,         [SINEW_PRODUCT] = a * b, [SINEW_MIN] = lower ? a : b,
        [SINEW_MAX] = lower ? b : a, [SINEW_BIT_AND] = a & b, [SINEW_BIT_OR] = a | b,
        [SINEW_BIT_XOR] = a ^ b,
    };
    return (int64_t)results[op];
}

static void store(sinew_type type, void *array, size_t index, int64_t value)
{
    size_t width = width_of(type);
    if (type == SINEW_FLOAT32)
        ((float *)array)[index] = (float)value;
    else if (type == SINEW_FLOAT64)
        ((double *)array)[index] = (double)value;
    else if (width == 1)
        ((int8_t *)array)[index] = (int8_t)value;
    else if (width == 2)
        ((int16_t *)array)[index] = (int16_t)value;
    else if (width == 4)
        ((int32_t *)array)[index] = (int32_t)value;
    else
        ((int64_t *)array)[index] = value;
}

static void reduce(sinew_type type, sinew_op op, size_t count, bool in_place)
{
    size_t bytes = count * width_of(type);
    char *send = allocate(bytes), *wanted = allocate(bytes), *recv = guarded_new(bytes, 99);
    for (size_t i = 0; i < count; i++) {
        int64_t result = input_of(type, 0, i);
        for (int r = 1; r < ranks; r++) result = combine(type, op, result, input_of(type, r, i));
        store(type, wanted, i, result);
        store(type, in_place ? recv : send, i, input_of(type, rank, i));
    }
    EXPECT_OK(
        sinew_allreduce(world, in_place ? SINEW_IN_PLACE : send, recv, count, type, op, NULL));
    EXPECT_THAT(memcmp(recv, wanted, bytes) == 0, "operation %u on %zu of type %u is wrong", op,
                count, type);
    guarded_free(recv, bytes);
    free(send);
    free(wanted);
}

ON_RANKS(reduces_each_type_with_each_operation)
{
    for (sinew_type type = SINEW_INT8; type <= SINEW_FLOAT64; type++)
        for (sinew_op op = SINEW_SUM; op <= (type >= SINEW_FLOAT32 ? SINEW_MAX : SINEW_BIT_XOR);
             op++)
            reduce(type, op, 67, (type + op) % 2);
}

ON_RANKS(reduces_any_count)
{
    static const size_t counts[] = {1, 2, 5, 1023, 8191, 40009};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        reduce(SINEW_FLOAT64, SINEW_SUM, counts[i], i % 2);
        reduce(SINEW_INT16, SINEW_MAX, counts[i], i % 2 == 0);
    }
}

ON_RANKS(keeps_mixed_collectives_in_flight)
{
    enum { ROUNDS = 20 };
    int roots[ROUNDS], sums[ROUNDS], *all = allocate(sizeof(int[ROUNDS]) * ranks);
    sinew_request *requests[4 * ROUNDS], **request = requests;
    for (int i = 0, *row = all; i < ROUNDS; i++, row += ranks) {
        roots[i] = sums[i] = row[rank] = rank + i;
        EXPECT_OK(sinew_bcast(world, &roots[i], sizeof(int), i % ranks, request++));
        EXPECT_OK(
            sinew_allreduce(world, SINEW_IN_PLACE, &sums[i], 1, SINEW_INT32, SINEW_MAX, request++));
        EXPECT_OK(sinew_barrier(world, request++));
        EXPECT_OK(sinew_allgather(world, SINEW_IN_PLACE, row, sizeof(int), request++));
    }
    EXPECT_OK(sinew_wait_all(requests, COUNT_OF(requests), NULL, SINEW_FOREVER));
    for (int i = 0; i < ROUNDS; i++) {
        EXPECT(roots[i] == i % ranks + i && sums[i] == ranks - 1 + i);
        for (int r = 0; r < ranks; r++) EXPECT_EQUAL(all[i * ranks + r], r + i);
    }
    free(all);
}

/* A rank may learn of another's mismatch, but whoever succeeds must have the right data. */
ON_RANKS(survives_a_broadcast_of_another_size)
{
    for (size_t i = 1; ranks > 1 && i < COUNT_OF(sizes); i++) {
        int odd = 1 + (int)i % (ranks - 1);
        size_t bytes = rank != odd ? sizes[i] : i % 2 ? sizes[i] - 24 : sizes[i] + 24;
        char *data = guarded_new(bytes, rank);
        int result = sinew_bcast(world, data, bytes, 0, NULL);
        if (result != SINEW_OK || rank == odd) EXPECT_EQUAL(result, SINEW_ERR_MISMATCH);
        if (result == SINEW_OK) EXPECT_PATTERN(data, bytes, 0);
        guarded_free(data, bytes);
        reduce(SINEW_INT32, SINEW_SUM, 3, false);
    }
}

ON_RANKS(survives_a_gather_of_unequal_sizes)
{
    for (size_t i = 1; ranks > 1 && i < COUNT_OF(sizes) - 1; i++) {
        size_t each = sizes[i] - (rank == (int)i % ranks ? 24 : 0);
        char *data = guarded_new(each * ranks, rank);
        EXPECT_EQUAL(sinew_allgather(world, SINEW_IN_PLACE, data, each, NULL), SINEW_ERR_MISMATCH);
        guarded_free(data, each * ranks);
        reduce(SINEW_INT32, SINEW_SUM, 3, false);
    }
}

/* The last rank changes the count, the type or the operation. No rank can have a right result. */
ON_RANKS(survives_unequal_reductions)
{
    for (int change = 0; ranks > 1 && change < 3; change++) {
        int32_t values[8] = {0};
        int mine = rank == ranks - 1 ? change : -1;
        EXPECT_EQUAL(sinew_allreduce(world, SINEW_IN_PLACE, values, mine == 0 ? 8 : 5,
                                     mine == 1 ? SINEW_FLOAT32 : SINEW_INT32,
                                     mine == 2 ? SINEW_MAX : SINEW_SUM, NULL),
                     SINEW_ERR_MISMATCH);
        reduce(SINEW_INT32, SINEW_SUM, 3, false);
    }
}
