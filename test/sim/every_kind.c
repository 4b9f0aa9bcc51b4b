/* Ranks that share a test machine's few cores never divide a reduction as those with a core each
 * do, so the trials of test/coll run here too. */
#include "sim/every_kind.h"

#include "coll/trial.h"

#include <stdlib.h>
#include <string.h>

/* A trial reads these only before its call, when no other rank can run. */
int rank, ranks;

static void run_trials(sinew_comm *comm, uint64_t random)
{
    static const unsigned counts[] = {3, 2500, 45001};
    sinew_op ordered = trial_ordered_op(comm);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        for (enum kind kind = 0; kind < KINDS; kind++) {
            rank = sinew_rank(comm);
            ranks = sinew_size(comm);
            struct trial trial = trial_draw(&random, kind, counts[i], ordered);
            if (!trial_is_whole(kind)) trial.count = trial.count * 2 / ranks;
            trial_run(trial, comm);
        }
    EXPECT_OK(sinew_op_free(comm, ordered));
}

/* These sums depend on their order. Each rank's input repeats itself, and so must the results. */
static void compare_bits(sinew_comm *comm)
{
    enum { FEW = 15, REPEATS = 700 };
    size_t each = (size_t)FEW * REPEATS, count = each * sinew_size(comm);
    float *send = allocate(count * sizeof *send), *sums = allocate((count + each) * sizeof *sums);
    float few[FEW];
    uint64_t random = sinew_rank(comm);
    for (size_t i = 0; i < count; i++)
        send[i] = i < FEW ? 1 / (0.5F + (float)random_below(&random, 999)) : send[i - FEW];
    EXPECT_OK(sinew_allreduce(comm, send, few, FEW, SINEW_FLOAT32, SINEW_SUM, NULL));
    EXPECT_OK(sinew_allreduce(comm, send, sums, count, SINEW_FLOAT32, SINEW_SUM, NULL));
    EXPECT_OK(sinew_reduce_scatter(comm, send, sums + count, each, SINEW_FLOAT32, SINEW_SUM, NULL));
    for (size_t i = 0; i < count + each; i++) EXPECT(sums[i] == few[i % FEW]);
    free(sums);
    free(send);
}

void check_every_kind(sinew_comm *comm, void *user)
{
    run_trials(comm, *(int *)user);
    compare_bits(comm);
}
