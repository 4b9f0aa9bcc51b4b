/* Every collective, in every form, gives what it should. */
#include "trial.h"

/* They lie on both sides of a note, a piece, a chunk and the ring. */
ON_RANKS(takes_any_size)
{
    static const size_t counts[] = {0, 1, 12, 13, 200, 2048, 2049, 9001, 80000};
    sinew_op ordered = trial_ordered_op(world);
    uint64_t random = ranks;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        for (enum kind kind = 0; kind < KINDS; kind++) {
            bool is_whole = trial_is_whole(kind);
            size_t count = counts[i] > 2049 && !is_whole ? 2 * counts[i] / ranks : counts[i];
            if (ranks > 16 && count * (is_whole ? 1 : ranks) > 30000) continue;
            for (int again = count < 1000 && ranks < 16 ? 3 : 1; again > 0; again--)
                trial_run(trial_draw(&random, kind, count, ordered), world);
        }
    EXPECT_OK(sinew_op_free(world, ordered));
}

ON_RANKS(keeps_all_kinds_in_flight)
{
    static struct trial trials[3 * KINDS];
    sinew_request *requests[COUNT_OF(trials)];
    sinew_op ordered = trial_ordered_op(world);
    uint64_t random = 5;
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        enum kind kind = random_below(&random, KINDS);
        trials[i] =
            trial_draw(&random, kind, random_below(&random, i % 4 ? 20 : 20000 / ranks), ordered);
        trial_prepare(&trials[i]);
        EXPECT_OK(trial_post(&trials[i], world, &requests[i], NULL));
    }
    EXPECT_OK(sinew_op_free(world, ordered));
    EXPECT_OK(sinew_wait_all(requests, COUNT_OF(requests), NULL, SINEW_FOREVER));
    for (size_t i = 0; i < COUNT_OF(trials); i++) trial_finish(&trials[i], true);
}

/* Rank 0 takes part without a plan. */
ON_RANKS(runs_plans_again_and_again)
{
    uint64_t random = 7;
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct trial trial = trial_draw(&random, kind, 300, 0);
        sinew_plan *plan = NULL;
        sinew_request *request = NULL;
        trial.in_place = false;
        trial_prepare(&trial);
        EXPECT_OK(trial_post(&trial, world, NULL, &plan));
        for (int run = 0; run < 3; run++) {
            if (kind != BCAST && trial.wanted[0] != trial.recv[trial.words - 1])
                trial.recv[0] = run;
            sinew_request **handle = run % 2 ? &request : NULL;
            EXPECT_OK(rank ? sinew_plan_run(plan, handle)
                           : trial_post(&trial, world, handle, NULL));
            EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
        }
        EXPECT_OK(sinew_plan_free(plan));
        trial_finish(&trial, true);
    }
}

/* All-to-alls take places in the sequence, and so decide which of the bulletin's notes is next. */
ON_RANKS(uses_a_note_again_after_all_to_alls)
{
    enum { NOTES_IN_A_LAP = 64 };
    for (int lap = 0; lap < 2; lap++) {
        int value = rank == 0 ? 7 + lap : 0;
        EXPECT_OK(sinew_bcast(world, &value, sizeof value, 0, NULL));
        EXPECT_EQUAL(value, 7 + lap);
        for (int i = 1; lap == 0 && i < NOTES_IN_A_LAP; i++)
            EXPECT_OK(sinew_alltoall(world, NULL, NULL, 0, NULL));
    }
}

/* Ranks that only write get as far ahead as they can, and must overwrite nothing unread. */
ON_RANKS(lets_writers_run_ahead)
{
    static const enum kind kinds[] = {BCAST, GATHER, SCATTER, REDUCE, SCAN};
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        if (rank == (kinds[k] == GATHER || kinds[k] == REDUCE ? 0 : ranks - 1))
            nanosleep(&(struct timespec){.tv_nsec = 3 * MILLISECOND}, NULL);
        for (int i = 0; i < 100; i++)
            trial_run((struct trial){kinds[k], i % 2 ? 1 : 4000 / ranks, .seed = i}, world);
    }
}
