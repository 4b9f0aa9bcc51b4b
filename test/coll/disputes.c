/* Ranks that disagree, and arguments that are wrong by themselves. */
#include "trial.h"

#include <string.h>

/* An unnoticed disagreement may yet fail one of the collectives that follow. */
static void expect_to_recover(sinew_comm *comm)
{
    for (int i = 0; i < 3; i++) {
        int result = sinew_barrier(comm, NULL);
        if (result != SINEW_OK) EXPECT_ERROR(result, SINEW_ERR_MISMATCH, "earlier");
    }
    for (enum kind kind = 0; kind < KINDS; kind++)
        trial_run((struct trial){kind, 50, .root = (int)kind % ranks, .seed = kind}, comm);
}

/* Some rank must fail and say so, and whoever succeeds has what its own arguments ask for. */
static void disagree(sinew_comm *comm, struct trial trial, const char *complaint)
{
    trial_prepare(&trial);
    int result = trial_post(&trial, comm, NULL, NULL);
    int has_complained = result != SINEW_OK && strstr(sinew_last_error(), complaint) != NULL;
    if (result != SINEW_OK) EXPECT_ERROR(result, SINEW_ERR_MISMATCH, "rank");
    trial_finish(&trial, result == SINEW_OK);
    for (int i = 0; i < 2 && job_uses_network(); i++)
        if (sinew_barrier(comm, NULL) != SINEW_OK)
            has_complained |= strstr(sinew_last_error(), complaint) != NULL;
    EXPECT_OK(
        sinew_allreduce(world, SINEW_IN_PLACE, &has_complained, 1, SINEW_INT32, SINEW_MAX, NULL));
    EXPECT_THAT(has_complained, "in kind %d, no rank spoke of \"%s\"", trial.kind, complaint);
}

static sinew_comm *copy_world(void)
{
    sinew_comm *copy = NULL;
    EXPECT_OK(sinew_comm_dup(world, &copy));
    return copy;
}

/* The larger size takes another algorithm. Uneven blocks are drawn so that the last differs. */
ON_RANKS(names_ranks_with_different_sizes)
{
    sinew_comm *comm = copy_world();
    for (enum kind kind = BCAST; kind < KINDS; kind++) {
        size_t other = kind == ALLREDUCE || kind == BCAST || kind == GATHER ? 60000 : 99;
        disagree(comm, (struct trial){kind, rank == ranks - 1 ? other : 40, .seed = 3}, "rank");
        expect_to_recover(comm);
    }
    disagree(comm, (struct trial){ALLREDUCE, 1 + (rank == 1), .seed = 1}, "different sizes: ");
    EXPECT_OK(sinew_comm_free(comm));
}

ON_RANKS(names_ranks_with_different_roots)
{
    sinew_comm *comm = copy_world();
    /* Each is its own root, so none waits. Then each waits for another. */
    disagree(comm, (struct trial){BCAST, 1, .root = rank}, "different roots");
    disagree(comm, (struct trial){REDUCE, 1, .root = next}, "different roots");
    disagree(comm, (struct trial){BCAST, 1, .root = next}, "different roots");
    disagree(comm, (struct trial){BCAST, 200000, .root = rank}, "different roots");
    disagree(comm, (struct trial){GATHER, 1, .root = rank}, "different roots");
    expect_to_recover(comm);
    EXPECT_OK(sinew_comm_free(comm));
}

ON_RANKS(names_ranks_with_different_calls)
{
    sinew_comm *comm = copy_world();
    sinew_op ordered = trial_ordered_op(comm);
    disagree(comm, (struct trial){rank ? BARRIER : ALLGATHER, .count = 1}, "sinew_allgather");
    disagree(comm, (struct trial){ALLREDUCE, 1, .op = rank ? 0 : ordered}, "different operations");
    float value = 0;
    EXPECT_ERROR(sinew_allreduce(comm, SINEW_IN_PLACE, &value, 1,
                                 rank ? SINEW_INT32 : SINEW_FLOAT32, SINEW_SUM, NULL),
                 SINEW_ERR_MISMATCH, "float32");
    expect_to_recover(comm);

    char blocks[2][MAX_RANKS] = {{0}};
    EXPECT_ERROR(rank ? sinew_alltoall(comm, blocks[0], blocks[1], 1, NULL)
                      : sinew_barrier(comm, NULL),
                 SINEW_ERR_MISMATCH, "rank");
    EXPECT_OK(sinew_comm_free(comm));
    EXPECT_OK(sinew_op_free(world, ordered));
}

/* No data is sent, so there is nothing to check, and no ring of ranks is left to ask. */
ON_RANKS(notices_a_rank_that_has_left)
{
    sinew_comm *comm = copy_world();
    int value = 0;
    EXPECT_OK(sinew_barrier(comm, NULL));
    if (rank == 1)
        EXPECT_ERROR(sinew_scatter(comm, NULL, &value, sizeof value, 0, NULL), SINEW_ERR_MISMATCH,
                     "rank 0");
    EXPECT_OK(sinew_comm_free(comm));
    EXPECT_OK(sinew_barrier(world, NULL));
}

#define REFUSED(call, ...) EXPECT_ERROR(call, SINEW_ERR_ARGUMENT, __VA_ARGS__)

/* Only rank 0 makes the mistakes, so what follows shows that they had no effect. */
ON_RANKS(refuses_bad_arguments)
{
    static char data[8 * MAX_RANKS];
    size_t ones[MAX_RANKS], huge[MAX_RANKS];
    for (int r = 0; r < ranks; r++) ones[r] = 1, huge[r] = SIZE_MAX / 2;
    sinew_plan *plan = NULL;
    sinew_op freed = trial_ordered_op(world);
    EXPECT_OK(sinew_op_free(world, freed));
    if (rank == 0) {
        REFUSED(sinew_reduce(world, data, NULL, 1, SINEW_INT8, SINEW_SUM, 0, NULL), "NULL");
        REFUSED(sinew_reduce(world, data, data, 1, SINEW_INT8, SINEW_SUM, ranks, NULL), "root");
        REFUSED(sinew_scan(world, data, data, 1, SINEW_INT8, freed, NULL), "freed");
        REFUSED(sinew_scan(world, data, data, 1, SINEW_INT8, SINEW_MIN_AT, NULL), "location");
        REFUSED(sinew_scan(world, data, data, 1, SINEW_FLOAT16, SINEW_LOGICAL_OR, NULL), "integer");
        REFUSED(sinew_scan(world, data, data, 1, SINEW_OPAQUE(3), SINEW_SUM, NULL), "opaque");
        REFUSED(sinew_gather(world, SINEW_IN_PLACE, data, 1, 1, NULL), "SINEW_IN_PLACE");
        REFUSED(sinew_gatherv(world, data, 2, data, ones, NULL, 0, NULL), "root");
        REFUSED(sinew_scatterv(world, data, NULL, NULL, data, 1, 0, NULL), "NULL");
        REFUSED(sinew_allgatherv(world, data, data, ones, huge, NULL), "memory");
        REFUSED(sinew_reduce_scatterv(world, data, data, huge, SINEW_INT32, SINEW_SUM, NULL),
                "bytes");
        REFUSED(sinew_reduce_scatterv(world, data, data, NULL, SINEW_INT8, SINEW_SUM, NULL),
                "NULL");
        REFUSED(sinew_plan_allgatherv(world, data, data, ones, NULL, NULL), "NULL");
        REFUSED(sinew_plan_barrier(NULL, &plan), "NULL");
        REFUSED(sinew_op_free(world, freed), "freed");
        REFUSED(sinew_op_create(world, NULL, NULL, 0, &freed), "NULL");
    }
    trial_run((struct trial){ALLREDUCE, .count = 3}, world);
}
