/* A rank that has finalized or died gives every other rank an error, whatever it relayed. */
#include "alltoall/forms.h"

#include <stdlib.h>
#include <unistd.h>

enum { ABSENT = 2 };

static const char *const settings[] = {"alltoallv=auto",
                                       "alltoallv=auto:radix=2 network_overhead=100000000",
                                       "alltoallv=linear:window=1",
                                       "alltoallv=bruck",
                                       "alltoallv=parlogna:radix=2",
                                       "alltoallv=parlinna:staggered",
                                       "alltoallv=async"};

static void expect_failure(int result, const char *form, const char *setting)
{
    EXPECT_THAT(result == SINEW_ERR_PEER, "with %s, %s gave %d: %s", setting, form, result,
                result ? sinew_last_error() : "success");
    EXPECT_MENTION("rank %d", ABSENT);
}

static void expect_every_form_to_fail(const char *setting)
{
    struct trial trial = trial_new(UNIFORM, LARGE, MIRRORED);
    expect_failure(trial_post(&trial, NULL), "in place", setting);
    trial_finish(&trial, false);

    trial = trial_new(UNIFORM, SMALL, APART);
    const struct side *send = &trial.send, *recv = &trial.recv;
    expect_failure(trial_post(&trial, NULL), "alltoallv", setting);

    sinew_inbox inbox = {0};
    expect_failure(sinew_exchange(world, send->data, send->bytes, NULL, &inbox, NULL), "exchange",
                   setting);
    expect_failure(
        sinew_exchange_sparse(world, 1, &next, send->data, send->bytes, NULL, &inbox, NULL),
        "a sparse exchange", setting);
    sinew_inbox_free(&inbox);

    sinew_plan *plan = NULL;
    sinew_layout from = {.data = send->data, .bytes = send->bytes, .offsets = send->offsets};
    sinew_layout to = {.data = recv->data, .bytes = recv->bytes, .offsets = recv->offsets};
    EXPECT_OK(sinew_plan_alltoallv(world, &from, &to, &plan));
    expect_failure(sinew_plan_run(plan, NULL), "a plan", setting);
    EXPECT_OK(sinew_plan_free(plan));
    trial_finish(&trial, false);
}

static void finalize_world(void)
{
    int result = sinew_finalize(world);
    if (result != SINEW_ERR_PEER) EXPECT_OK(result);
    world = NULL;
}

/* It leaves in turn before and after the communicator's first collective. */
ON_RANKS(names_a_rank_that_has_finalized)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        world = world_open(settings[i]);
        if (i % 2) EXPECT_OK(sinew_barrier(world, NULL));
        if (rank != ABSENT) expect_every_form_to_fail(settings[i]);
        /* It draws the seeds of those two trials all the same, for the next check. */
        for (int skipped = 0; rank == ABSENT && skipped < 2; skipped++) fresh_seed();
        finalize_world();
    }
    restart_seeds(); /* the absent rank has drawn fewer */
}

/* Last, since the rank is gone for good. It goes with an exchange under way in each context, and
 * with a status that lets the launcher leave the others running. */
ON_RANKS(names_a_rank_that_died_midway)
{
    enum { COUNT = COUNT_OF(settings) };
    static struct trial trials[COUNT];
    sinew_comm *comms[COUNT];
    sinew_request *requests[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        comms[i] = world_open(settings[i]);
        EXPECT_OK(sinew_barrier(comms[i], NULL));
    }
    /* Once all have reported, none is still in a barrier that the death could fail. */
    if (rank != ABSENT) EXPECT_OK(sinew_send(comms[0], ABSENT, 0, NULL, 0, NULL));
    for (int r = 1; rank == ABSENT && r < ranks; r++)
        EXPECT_OK(sinew_recv(comms[0], SINEW_ANY_RANK, 0, NULL, 0, NULL, NULL));

    int results[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        world = comms[i];
        trials[i] = trial_new(RANDOM, 4 * LARGE, APART);
        results[i] = trial_post(&trials[i], &requests[i]);
    }
    if (rank == ABSENT) _exit(EXIT_SUCCESS);
    for (size_t i = 0; i < COUNT; i++) {
        world = comms[i];
        if (results[i] == SINEW_OK) results[i] = sinew_wait(&requests[i], SINEW_FOREVER);
        if (results[i] != SINEW_OK) EXPECT_EQUAL(results[i], SINEW_ERR_PEER);
        trial_finish(&trials[i], results[i] == SINEW_OK);
        expect_every_form_to_fail(settings[i]);
        finalize_world();
    }
}
