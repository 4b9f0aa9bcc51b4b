/* The collectives other than the all-to-all. */
#include "perf/operation.h"

static int post_barrier(struct trial *trial, sinew_request **request)
{
    (void)trial;
    return sinew_barrier(world, request);
}

static void fill_root(struct trial *trial)
{
    if (rank == trial->root) write_pattern(trial, rank, 0, trial->recv, trial->bytes);
}

static int post_bcast(struct trial *trial, sinew_request **request)
{
    return sinew_bcast(world, trial->recv, trial->bytes, trial->root, request);
}

static void expect_roots_pattern(const struct trial *trial, unsigned char *expected)
{
    write_pattern(trial, trial->root, 0, expected, trial->bytes);
}

/* ---- Gathering and scattering ---------------------------------------------------------------- */

static void open_allgather(struct trial *trial)
{
    trial_allocate(trial, trial->bytes, trial->moved = ranks * trial->bytes);
}

static int post_allgather(struct trial *trial, sinew_request **request)
{
    return sinew_allgather(world, trial->send, trial->recv, trial->bytes, request);
}

static void expect_all_patterns(const struct trial *trial, unsigned char *expected)
{
    for (int r = 0; r < ranks; r++)
        write_pattern(trial, r, 0, expected + r * trial->bytes, trial->bytes);
}

/* ---- Reductions: sums of floats that are small whole numbers, and so exact in any order ------ */

static float term(const struct trial *trial, int source, size_t index)
{
    uint64_t factor = 0x9e3779b97f4a7c15 + 2 * ((uint64_t)source << 32 | trial->round) * 0x5851f42d;
    return (float)((index + 1) * factor >> 40 & 0xff);
}

static size_t count_of(const struct trial *trial)
{
    return trial->bytes / sizeof(float);
}

static void fill_terms(struct trial *trial)
{
    for (size_t i = 0; i < trial->send_bytes / sizeof(float); i++)
        ((float *)trial->send)[i] = term(trial, rank, i);
}

/* Over the ranks below `end`, from the element `first` on. */
static void write_sums(const struct trial *trial, int end, size_t first, unsigned char *expected)
{
    for (size_t i = 0; i < count_of(trial); i++) {
        float sum = 0;
        for (int r = 0; r < end; r++) sum += term(trial, r, first + i);
        memcpy(expected + i * sizeof sum, &sum, sizeof sum);
    }
}

static int post_allreduce(struct trial *trial, sinew_request **request)
{
    return sinew_allreduce(world, trial->send, trial->recv, count_of(trial), SINEW_FLOAT32,
                           SINEW_SUM, request);
}

static void expect_sums(const struct trial *trial, unsigned char *expected)
{
    write_sums(trial, ranks, 0, expected);
}

#define REDUCTION COLLECTIVE, .unit = sizeof(float), .fill = fill_terms

const struct operation collectives[] = {
    {"barrier", COLLECTIVE, .has_one_size = true, .open = trial_allocate_alike,
     .post = post_barrier},
    {"bcast", COLLECTIVE, .open = trial_allocate_alike, .post = post_bcast, .fill = fill_root,
     .expect = expect_roots_pattern},
    {"allgather", COLLECTIVE, .is_per_rank = true, .open = open_allgather, .post = post_allgather,
     .expect = expect_all_patterns},
    {"allreduce", REDUCTION, .open = trial_allocate_alike, .post = post_allreduce,
     .expect = expect_sums},
    {0},
};
