#include "perf/workload.h"

#include "perf/matrix.h"

#include <math.h>

enum { SPARSE_ONE_IN = 10, HOT_FACTOR = 16, POWER_LAW_CAP = 64 };

static size_t *matrix_row;

/* Above 0 and below 1. */
static double draw(int to, int turn)
{
    uint64_t bits = scramble(scramble(scramble(options.seed) + rank) + 2 * (uint64_t)to + turn);
    return ((double)(bits >> 12) + 0.5) / 0x1p52;
}

/* Each gives a block as a multiple of the size. */

static double equal(int to)
{
    (void)to;
    return 1;
}

static double uniform(int to)
{
    return 2 * draw(to, 0);
}

static double normal(int to)
{
    double deviations = sqrt(-2 * log(draw(to, 0))) * cos(2 * M_PI * draw(to, 1));
    return 1 + fmax(-4, fmin(deviations, 4)) / 4;
}

/* Pareto's, with a shape of 1.5 and a mean of 1 before the cap. */
static double power_law(int to)
{
    return fmin(pow(draw(to, 0), -1 / 1.5) / 3, POWER_LAW_CAP);
}

static double sparse(int to)
{
    return to == (rank + 1) % ranks || draw(to, 0) * SPARSE_ONE_IN < 1;
}

static double hot_spot(int to)
{
    return to == 0 ? HOT_FACTOR : 1;
}

void workload_fill(enum workload workload, size_t bytes, size_t *blocks)
{
    static double (*const factors[WORKLOADS])(int to) = {equal,     uniform, normal,
                                                         power_law, sparse,  hot_spot};
    for (int to = 0; to < ranks; to++)
        blocks[to] =
            matrix_row ? matrix_row[to] : (size_t)llround((double)bytes * factors[workload](to));
}

void workload_load(void)
{
    if (!options.matrix) return;
    job_describe("sharing the matrix");
    char problem[MATRIX_PROBLEM_MAX] = "";
    size_t *matrix = rank == 0 ? matrix_read(options.matrix, ranks, problem) : NULL;
    if (largest_of_ranks(*problem != '\0') > 0) job_refuse("%s", problem);

    size_t row_bytes = ranks * sizeof *matrix;
    size_t *sent = allocate(ranks, sizeof *sent), *received = allocate(ranks, sizeof *received);
    for (int r = 0; r < ranks && rank == 0; r++) sent[r] = row_bytes;
    received[0] = row_bytes;
    matrix_row = allocate(ranks, sizeof *matrix_row);
    check(sinew_alltoallv(world, matrix, sent, NULL, matrix_row, received, NULL, NULL));
    free(sent);
    free(received);
    free(matrix);
}

void workload_unload(void)
{
    free(matrix_row);
}
