/* All-to-alls in which both ends know the sizes. */
#include "alltoall/forms.h"

static const size_t sizes[] = {SMALL, MEDIUM, LARGE};

void try_each_shape(void)
{
    for (enum shape shape = RANDOM; shape < UNIFORM; shape++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++) trial_run(shape, sizes[i], APART);
    trial_run(ONE_LARGE, MIB, APART);
}

/* A rank knows only of its own layouts whether they are equal. */
void try_in_place(void)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        trial_run(RANDOM, sizes[i], IN_PLACE);
        trial_run(SYMMETRIC, sizes[i], MIRRORED);
        trial_run(SYMMETRIC, sizes[i], rank % 2 ? MIRRORED : IN_PLACE);
    }
}

void try_uniform(void)
{
    static const size_t each[] = {0, 1, MEDIUM, LARGE / 3};
    for (size_t i = 0; i < 2 * COUNT_OF(each); i++) {
        struct trial trial = trial_draw(UNIFORM, each[i / 2]);
        trial_prepare(&trial, i % 2 ? MIRRORED : APART, PACKED, PACKED);
        EXPECT_OK(sinew_alltoall(world, i % 2 ? SINEW_IN_PLACE : trial.send.data, trial.recv.data,
                                 each[i / 2], NULL));
        trial_finish(&trial, true);
    }
}

/* Large ones lead, so that the small would overtake them if they could. */
void try_several_in_flight(void)
{
    enum { COUNT = 6 };
    struct trial trials[COUNT];
    sinew_request *requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        trials[i] = trial_new(SYMMETRIC, sizes[2 - i % 3], i == 3 ? MIRRORED : APART);
        EXPECT_OK(trial_post(&trials[i], &requests[i]));
    }
    for (int last = 2; last < COUNT; last += 3) {
        EXPECT_OK(sinew_wait(&requests[last], SINEW_FOREVER));
        EXPECT_OK(sinew_wait_all(requests, last, NULL, 0));
        for (int i = last - 2; i <= last; i++) trial_finish(&trials[i], true);
    }
}

/* The two ends may disagree on the route as well as the size. Each trial also shows that the one
 * before left the communicator usable. */
void try_mismatches(void)
{
    static const size_t choices[] = {0, SMALL, MEDIUM, LARGE};
    uint64_t random = fresh_seed();
    for (size_t i = 0; i < COUNT_OF(choices) * COUNT_OF(choices); i++) {
        size_t sent = choices[i / COUNT_OF(choices)], expected = choices[i % COUNT_OF(choices)];
        if (sent == expected) *(random_below(&random, 2) ? &sent : &expected) += 8;
        int from = (int)random_below(&random, ranks), to = (int)random_below(&random, ranks);
        trial_run_mismatch(from, to, sent, expected, APART);
        if (random_below(&random, 3) == 0)
            trial_run_mismatch(from, to, sent, expected, i % 2 ? IN_PLACE : MIRRORED);
    }
    trial_run(RANDOM, LARGE, APART);
}
