/* The all-to-all. Every rank draws the same matrix of sizes from the same seed. */
#include "support/ranks.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_RANKS = 32, GAP = 40, UNTOUCHED = 0x5a };
enum layout { PACKED, SCATTERED };

struct side {
    size_t bytes[MAX_RANKS], offsets[MAX_RANKS], span;
    enum layout layout;
    char *data;
};

struct exchange {
    uint64_t seed;
    bool in_place;
    struct side send, recv;
};

static uint64_t block_seed(const struct exchange *exchange, int from, int to)
{
    return (exchange->seed * MAX_RANKS + from) * MAX_RANKS + to;
}

/* Scattered blocks come in any order, with gaps. */
static void lay_out(struct side *side, enum layout layout, uint64_t random)
{
    int order[MAX_RANKS] = {0};
    for (int i = 0; i < ranks; i++) {
        int other = layout == PACKED ? i : (int)random_below(&random, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    side->layout = layout;
    for (int i = 0; i < ranks; i++) {
        if (layout == SCATTERED) side->span += random_below(&random, GAP);
        side->offsets[order[i]] = side->span;
        side->span += side->bytes[order[i]];
    }
    side->span += GAP;
}

/* Once the sizes are set. */
static void prepare(struct exchange *exchange, enum layout send_layout, enum layout recv_layout)
{
    struct side *send = &exchange->send, *recv = &exchange->recv;
    lay_out(send, send_layout, exchange->seed + rank);
    lay_out(recv, recv_layout, ~exchange->seed + rank);
    if (exchange->in_place) recv->span = max_size(send->span, recv->span);
    recv->data = memset(allocate(recv->span), UNTOUCHED, recv->span);
    send->data = exchange->in_place ? recv->data : allocate(send->span);
    for (int to = 0; to < ranks; to++)
        pattern_fill(send->data + send->offsets[to], send->bytes[to],
                     block_seed(exchange, rank, to));
}

/* A quarter of the blocks are empty, and the others spread over each magnitude up to `most`. */
static void draw(struct exchange *exchange, uint64_t seed, size_t most, bool in_place)
{
    *exchange = (struct exchange){.seed = seed, .in_place = in_place};
    for (int pair = 0; pair < ranks * ranks; pair++) {
        size_t limit = random_below(&seed, 2) ? most : most >> random_below(&seed, 16);
        size_t bytes = random_below(&seed, 4) ? random_below(&seed, limit + 1) : 0;
        if (pair / ranks == rank) exchange->send.bytes[pair % ranks] = bytes;
        if (pair % ranks == rank) exchange->recv.bytes[pair / ranks] = bytes;
    }
    seed += rank;
    enum layout send_layout = random_below(&seed, 2);
    prepare(exchange, send_layout, random_below(&seed, 2));
}

/* The arrays are spoiled as soon as the call returns. */
static int post(const struct exchange *exchange, sinew_request **request)
{
    struct side send = exchange->send, recv = exchange->recv;
    int result = sinew_alltoallv(world, exchange->in_place ? SINEW_IN_PLACE : send.data, send.bytes,
                                 send.layout == PACKED ? NULL : send.offsets, recv.data, recv.bytes,
                                 recv.layout == PACKED ? NULL : recv.offsets, request);
    explicit_bzero(&send, sizeof send);
    explicit_bzero(&recv, sizeof recv);
    return result;
}

/* After a failure the blocks may hold anything, but all else must still be untouched. */
static void verify_and_free(struct exchange *exchange, bool succeeded)
{
    struct side *send = &exchange->send, *recv = &exchange->recv;
    for (int r = 0; r < ranks; r++) {
        char *block = recv->data + recv->offsets[r];
        if (succeeded) EXPECT_PATTERN(block, recv->bytes[r], block_seed(exchange, r, rank));
        memset(block, UNTOUCHED, recv->bytes[r]);
    }
    for (int r = 0; r < ranks; r++) {
        char *block = send->data + send->offsets[r];
        if (!exchange->in_place)
            EXPECT_PATTERN(block, send->bytes[r], block_seed(exchange, rank, r));
        memset(block, UNTOUCHED, send->bytes[r]);
    }
    EXPECT_THAT(*recv->data == UNTOUCHED && !memcmp(recv->data, recv->data + 1, recv->span - 1),
                "a byte outside the blocks was written, with seed %d", (int)exchange->seed);
    if (!exchange->in_place) free(send->data);
    free(recv->data);
}

static void run(uint64_t seed, size_t most, bool in_place)
{
    struct exchange exchange;
    draw(&exchange, seed, most, in_place);
    EXPECT_OK(post(&exchange, NULL));
    verify_and_free(&exchange, true);
}

static void run_all_sizes(bool in_place)
{
    uint64_t seed = 0;
    for (size_t most = 16; most <= 64 * KIB; most *= 4)
        for (int i = 0; i < 8; i++) run(seed++, most, in_place);
    for (int i = 0; i < 2; i++) run(seed++, 24 * MIB / ranks / ranks, in_place);
}

ON_RANKS(exchanges_random_matrices)
{
    run_all_sizes(false);
}

ON_RANKS(exchanges_random_matrices_in_place)
{
    run_all_sizes(true);
}

ON_RANKS(exchanges_equal_blocks_around_each_power_of_two)
{
    for (size_t power = 8; power <= 128 * KIB; power *= 2)
        for (size_t bytes = power - 1; bytes <= power + 1; bytes++) {
            struct exchange exchange = {.seed = bytes};
            for (int r = 0; r < ranks; r++) exchange.send.bytes[r] = exchange.recv.bytes[r] = bytes;
            prepare(&exchange, PACKED, PACKED);
            EXPECT_OK(post(&exchange, NULL));
            verify_and_free(&exchange, true);
        }
}

ON_RANKS(exchanges_every_pattern_of_empty_blocks)
{
    for (int pattern = 0; ranks <= 3 && pattern < 1 << ranks * ranks; pattern++) {
        struct exchange exchange = {.seed = pattern};
        size_t bytes = pattern % 5 ? 20 : 20000;
        for (int r = 0; r < ranks; r++) {
            exchange.send.bytes[r] = (pattern >> (rank * ranks + r) & 1) * bytes;
            exchange.recv.bytes[r] = (pattern >> (r * ranks + rank) & 1) * bytes;
        }
        prepare(&exchange, PACKED, SCATTERED);
        EXPECT_OK(post(&exchange, NULL));
        verify_and_free(&exchange, true);
    }
}

/* Rank 0 scatters without receiving, and so may run far ahead of the others. */
ON_RANKS(takes_null_for_an_empty_side)
{
    size_t none[MAX_RANKS] = {0}, to_others[MAX_RANKS] = {0}, from_first[MAX_RANKS] = {sizeof(int)};
    EXPECT_OK(sinew_alltoallv(world, NULL, none, NULL, NULL, none, none, NULL));
    EXPECT_OK(sinew_alltoallv(world, SINEW_IN_PLACE, none, NULL, NULL, none, NULL, NULL));
    for (int r = 1; r < ranks; r++) to_others[r] = sizeof(int);
    for (int round = 0; round < 200; round++) {
        int got = round - (rank > 0);
        if (rank == 0)
            EXPECT_OK(sinew_alltoallv(world, &round, to_others, none, NULL, none, NULL, NULL));
        else
            EXPECT_OK(sinew_alltoallv(world, NULL, none, NULL, &got, from_first, NULL, NULL));
        EXPECT_EQUAL(got, round);
    }
}

ON_RANKS(keeps_several_exchanges_in_flight)
{
    enum { COUNT = 12 };
    static struct exchange exchanges[COUNT];
    sinew_request *requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        draw(&exchanges[i], 1000 + i, (size_t)32 << i * 5 % 14, i % 3 == 2);
        EXPECT_OK(post(&exchanges[i], &requests[i]));
    }
    run(2000, 1000, false);
    EXPECT_OK(sinew_wait_all(requests, COUNT, NULL, 0));
    for (int i = 0; i < COUNT; i++) verify_and_free(&exchanges[i], true);
}

static void disagree(int from, int to, size_t sent, size_t expected, bool blocking)
{
    struct exchange exchange = {.seed = sent};
    for (int r = 0; r < ranks; r++) exchange.send.bytes[r] = exchange.recv.bytes[r] = 77;
    if (rank == from) exchange.send.bytes[to] = sent;
    if (rank == to) exchange.recv.bytes[from] = expected;
    prepare(&exchange, PACKED, SCATTERED);
    sinew_request *request = NULL;
    int result = post(&exchange, blocking ? NULL : &request);
    if (result == SINEW_OK) result = sinew_wait(&request, SINEW_FOREVER);
    EXPECT_EQUAL(result, rank == to ? SINEW_ERR_MISMATCH : SINEW_OK);
    if (rank == to) {
        EXPECT_MENTION("rank %d", from);
        EXPECT_MENTION("rank %d", to);
        EXPECT_MENTION("%zu", sent);
        EXPECT_MENTION("%zu", expected);
    }
    verify_and_free(&exchange, rank != to);
    run(sent + expected, 500, false);
}

ON_RANKS(names_both_ranks_and_sizes_of_a_mismatch)
{
    static const size_t pairs[][2] = {{0, 30},      {16, 40},         {5000, 5024},
                                      {24, 200000}, {900000, 900024}, {0, 900000}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        for (int distance = 0; distance < ranks && distance < 3; distance++) {
            int from = (int)i % ranks, to = (from + distance) % ranks;
            disagree(from, to, pairs[i][0], pairs[i][1], i % 2);
            disagree(from, to, pairs[i][1], pairs[i][0], i % 2 == 0);
        }
}
