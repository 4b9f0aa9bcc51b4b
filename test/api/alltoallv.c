/* The all-to-all as a job's settings leave it. test/alltoall tries each algorithm and form. */
#include "alltoall/matrix.h"

static void run_all_sizes(enum buffers buffers)
{
    for (size_t most = 16; most <= 64 * KIB; most *= 4)
        for (int i = 0; i < 8; i++) trial_run(RANDOM, most, buffers);
    for (int i = 0; i < 2; i++) trial_run(RANDOM, 24 * MIB / ranks / ranks, buffers);
}

ON_RANKS(exchanges_random_matrices)
{
    run_all_sizes(APART);
}

ON_RANKS(exchanges_random_matrices_in_place)
{
    run_all_sizes(IN_PLACE);
}

ON_RANKS(exchanges_equal_blocks_around_each_power_of_two)
{
    for (size_t power = 8; power <= 128 * KIB; power *= 2)
        for (size_t bytes = power - 1; bytes <= power + 1; bytes++)
            trial_run(UNIFORM, bytes, APART);
}

ON_RANKS(exchanges_every_pattern_of_empty_blocks)
{
    for (int pattern = 0; ranks <= 3 && pattern < 1 << ranks * ranks; pattern++) {
        struct trial trial = trial_draw(UNIFORM, pattern % 5 ? 20 : 20000);
        for (int r = 0; r < ranks; r++) {
            trial.send.bytes[r] *= pattern >> (rank * ranks + r) & 1;
            trial.recv.bytes[r] *= pattern >> (r * ranks + rank) & 1;
        }
        trial_prepare(&trial, APART, PACKED, SCATTERED);
        EXPECT_OK(trial_post(&trial, NULL));
        trial_finish(&trial, true);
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
    static struct trial trials[COUNT];
    sinew_request *requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        trials[i] = trial_new(RANDOM, (size_t)32 << i * 5 % 14, i % 3 == 2 ? IN_PLACE : APART);
        EXPECT_OK(trial_post(&trials[i], &requests[i]));
    }
    trial_run(RANDOM, 1000, APART);
    EXPECT_OK(sinew_wait_all(requests, COUNT, NULL, 0));
    for (int i = 0; i < COUNT; i++) trial_finish(&trials[i], true);
}

ON_RANKS(names_both_ranks_and_sizes_of_a_mismatch)
{
    static const size_t pairs[][2] = {{0, 30},      {16, 40},         {5000, 5024},
                                      {24, 200000}, {900000, 900024}, {0, 900000}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        for (int distance = 0; distance < ranks && distance < 3; distance++)
            for (int sent = 0; sent < 2; sent++) {
                int from = (int)i % ranks, to = (from + distance) % ranks;
                trial_run_mismatch(from, to, pairs[i][sent], pairs[i][!sent], APART);
                trial_run(RANDOM, 500, APART);
            }
}
