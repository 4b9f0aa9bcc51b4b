#include "rma/fixture.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type. */

/* Applies an operation to the word at offset 8, and expects the value that the last one left. */
#define STEP(T, op, operand, before)                                                               \
    do {                                                                                           \
        T old = 0;                                                                                 \
        EXPECT_OK(sinew_atomic(window, next, 8, type, op, &(T){operand}, &old, NULL));             \
        EXPECT(old == (T)(before));                                                                \
    } while (0)

#define ARITHMETIC_STEPS(T)                                                                        \
    static void steps_##T(sinew_window *window, sinew_type type)                                   \
    {                                                                                              \
        const T minus_two = (T)-2;                                                                 \
        const T least = minus_two < 12 ? minus_two : 12;                                           \
        STEP(T, SINEW_REPLACE, 5, 0);                                                              \
        STEP(T, SINEW_SUM, 9, 5);                                                                  \
        STEP(T, SINEW_SUM, minus_two, 14);                                                         \
        STEP(T, SINEW_MAX, 3, 12);                                                                 \
        STEP(T, SINEW_MIN, minus_two, 12);                                                         \
        STEP(T, SINEW_MAX, 40, least);                                                             \
        STEP(T, SINEW_MIN, 30, 40);                                                                \
        T seen = 0;                                                                                \
        EXPECT_OK(sinew_compare_swap(window, next, 8, type, &(T){31}, &(T){1}, &seen, NULL));      \
        EXPECT(seen == 30);                                                                        \
        EXPECT_OK(sinew_compare_swap(window, next, 8, type, &(T){30}, &(T){12}, NULL, NULL));      \
        EXPECT_OK(sinew_flush(window, next, NULL));                                                \
        bool is_integer = type < SINEW_FLOAT32;                                                    \
        if (is_integer) STEP(T, SINEW_BIT_OR, 5, 12);                                              \
        if (is_integer) STEP(T, SINEW_BIT_AND, 7, 13);                                             \
        if (is_integer) STEP(T, SINEW_BIT_XOR, 9, 5);                                              \
        STEP(T, SINEW_REPLACE, 0, 12);                                                             \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

ARITHMETIC_STEPS(int32_t)
ARITHMETIC_STEPS(uint32_t)
ARITHMETIC_STEPS(int64_t)
ARITHMETIC_STEPS(uint64_t)
ARITHMETIC_STEPS(float)
ARITHMETIC_STEPS(double)

ON_WINDOWS(every_operation_on_every_type, 24)
{
    steps_int32_t(window, SINEW_INT32);
    steps_uint32_t(window, SINEW_UINT32);
    steps_int64_t(window, SINEW_INT64);
    steps_uint64_t(window, SINEW_UINT64);
    steps_float(window, SINEW_FLOAT32);
    steps_double(window, SINEW_FLOAT64);
    MEET();
    EXPECT(is_zero(data, 24));
}

struct counters {
    uint64_t tickets;
    double sum;
    uint64_t parity;
    uint32_t small;
    float small_sum;
};

/* The owner, its host's ranks and the others all race for the same words. */
ON_WINDOWS(no_update_is_lost, sizeof(struct counters))
{
    enum { ROUNDS = 51 };
    int owner = 1 % ranks;
    uint64_t tickets = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t ticket = 0;
        sinew_request *requests[3];
        EXPECT_OK(sinew_atomic(window, owner, 8, SINEW_FLOAT64, SINEW_SUM, &(double){0.5}, NULL,
                               &requests[0]));
        EXPECT_OK(sinew_atomic(window, owner, 16, SINEW_UINT64, SINEW_BIT_XOR,
                               &(uint64_t){UINT64_C(1) << rank}, NULL, &requests[1]));
        EXPECT_OK(sinew_atomic(window, owner, 24, SINEW_UINT32, SINEW_SUM, &(uint32_t){UINT32_MAX},
                               NULL, NULL));
        EXPECT_OK(sinew_atomic(window, owner, 28, SINEW_FLOAT32, SINEW_SUM, &(float){2}, NULL,
                               &requests[2]));
        EXPECT_OK(
            sinew_atomic(window, owner, 0, SINEW_UINT64, SINEW_SUM, &(uint64_t){1}, &ticket, NULL));
        tickets += ticket;
        if (round == ROUNDS - 1) {
            EXPECT_OK(sinew_flush(window, SINEW_ALL_RANKS, NULL));
            MEET();
        }
        struct counters got;
        uint32_t all = ROUNDS * ranks;
        if (round == ROUNDS - 1 && rank == owner) {
            memcpy(&got, data, sizeof got);
            EXPECT(got.tickets == all && got.sum == 0.5 * all && got.parity == (1U << ranks) - 1);
            EXPECT(got.small == -all && got.small_sum == (float)(2 * all));
        }
        EXPECT_OK(sinew_wait_all(requests, 3, NULL, SINEW_FOREVER));
    }
    EXPECT_OK(sinew_allreduce(world, SINEW_IN_PLACE, &tickets, 1, SINEW_UINT64, SINEW_SUM, NULL));
    EXPECT_EQUAL(tickets, ROUNDS * ranks * (ROUNDS * ranks - 1) / 2);
}

ON_WINDOWS(refuses_bad_atomics, 16)
{
    uint64_t one = 1;
#define REFUSED(offset, type, op, operand, text)                                                   \
    EXPECT_ERROR(sinew_atomic(window, next, offset, type, op, operand, NULL, NULL),                \
                 SINEW_ERR_ARGUMENT, text)
    REFUSED(4, SINEW_INT64, SINEW_SUM, &one, "aligned");
    REFUSED(16, SINEW_INT32, SINEW_SUM, &one, "fit");
    REFUSED(0, SINEW_INT16, SINEW_SUM, &one, "bits");
    REFUSED(0, SINEW_INT64, SINEW_PRODUCT, &one, "operation");
    REFUSED(0, SINEW_FLOAT64, SINEW_BIT_OR, &one, "integer");
    REFUSED(0, SINEW_INT64, SINEW_SUM, NULL, "NULL");
    MEET();
    EXPECT(is_zero(data, 16));
}
