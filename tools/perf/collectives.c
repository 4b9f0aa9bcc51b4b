/* The collectives other than the all-to-all. */
#include "perf/operation.h"

/* Defines post_NAME and plan_NAME, which give sinew_NAME and sinew_plan_NAME the same arguments. */
#define CALLS(name, ...)                                                                           \
    static int post_##name(struct trial *trial, sinew_request **request)                           \
    {                                                                                              \
        (void)trial;                                                                               \
        return sinew_##name(__VA_ARGS__, request);                                                 \
    }                                                                                              \
    static int plan_##name(struct trial *trial)                                                    \
    {                                                                                              \
        return sinew_plan_##name(__VA_ARGS__, &trial->plan);                                       \
    }

#define SUMS SINEW_FLOAT32, SINEW_SUM

/* By rank: bytes, or a reduction's elements. Where they may differ, they are a half, one, and one
 * and a half times the size, in turn. */
static size_t *blocks;
static size_t *block_bytes;

static size_t count_of(const struct trial *trial)
{
    return trial->bytes / sizeof(float);
}

/* clang-format off */
CALLS(barrier, world)
CALLS(bcast, world, trial->recv, trial->bytes, trial->root)
CALLS(allgather, world, trial->send, trial->recv, trial->bytes)
CALLS(allgatherv, world, trial->send, trial->recv, blocks, NULL)
CALLS(gather, world, trial->send, trial->recv, trial->bytes, trial->root)
CALLS(gatherv, world, trial->send, blocks[rank], trial->recv, blocks, NULL, trial->root)
CALLS(scatter, world, trial->send, trial->recv, trial->bytes, trial->root)
CALLS(scatterv, world, trial->send, blocks, NULL, trial->recv, blocks[rank], trial->root)
CALLS(allreduce, world, trial->send, trial->recv, count_of(trial), SUMS)
CALLS(reduce, world, trial->send, trial->recv, count_of(trial), SUMS, trial->root)
CALLS(reduce_scatter, world, trial->send, trial->recv, count_of(trial), SUMS)
CALLS(reduce_scatterv, world, trial->send, trial->recv, blocks, SUMS)
CALLS(scan, world, trial->send, trial->recv, count_of(trial), SUMS)
CALLS(exscan, world, trial->send, trial->recv, count_of(trial), SUMS)
/* clang-format on */

static int post_split(struct trial *trial, sinew_request **request)
{
    (void)trial;
    if (request) *request = NULL;
    sinew_comm *half = NULL;
    check(sinew_comm_split(world, rank % 2, 0, &half));
    return sinew_comm_free(half);
}

static void fill_root(struct trial *trial)
{
    if (rank == trial->root) write_pattern(trial, rank, 0, trial->recv, trial->bytes);
}

/* ---- Gathering and scattering ---------------------------------------------------------------- */

/* Returns the bytes of them all. */
static size_t size_blocks(struct trial *trial)
{
    size_t unit = max_size(trial->operation->unit, 1), size = trial->bytes / unit, total = 0;
    blocks = allocate(ranks, sizeof *blocks);
    for (int r = 0; r < ranks; r++)
        total += blocks[r] =
            trial->operation->is_uneven ? size - size / 2 + size / 2 * (r % 3) : size;
    trial->blocks = block_bytes = allocate(ranks, sizeof *block_bytes);
    for (int r = 0; r < ranks; r++) block_bytes[r] = blocks[r] * unit;
    return trial->moved = total * unit;
}

static void open_gathering(struct trial *trial)
{
    size_t total = size_blocks(trial);
    trial_allocate(trial, blocks[rank], total);
}

static void open_scattering(struct trial *trial)
{
    size_t total = size_blocks(trial);
    trial_allocate(trial, total, block_bytes[rank]);
}

static void free_blocks(struct trial *trial)
{
    (void)trial;
    free(blocks);
    free(block_bytes);
}

static void write_all_patterns(const struct trial *trial, unsigned char *data)
{
    for (int r = 0; r < ranks; data += blocks[r++]) write_pattern(trial, r, 0, data, blocks[r]);
}

static void expect_all_at_root(const struct trial *trial, unsigned char *expected)
{
    if (rank == trial->root) write_all_patterns(trial, expected);
}

static void fill_all_at_root(struct trial *trial)
{
    if (rank == trial->root) write_all_patterns(trial, trial->send);
}

static void expect_own_pattern(const struct trial *trial, unsigned char *expected)
{
    write_pattern(trial, rank, 0, expected, blocks[rank]);
}

/* ---- Reductions: sums of floats that are small whole numbers, and so exact in any order ------ */

/* A term has a share for its place and one for its rank, so a check takes no loop over the ranks.
 */
static float share(const struct trial *trial, uint64_t of)
{
    return (float)(scramble(of ^ (uint64_t)trial->round << 40) % 128);
}

static void fill_terms(struct trial *trial)
{
    float own = share(trial, ~(uint64_t)rank);
    for (size_t i = 0; i < trial->send_bytes / sizeof(float); i++)
        ((float *)trial->send)[i] = own + share(trial, i);
}

/* Over the ranks below `end`, from the element `first` on. */
static void write_sums(const struct trial *trial, int end, size_t first, unsigned char *expected)
{
    float of_ranks = 0;
    for (int r = 0; r < end; r++) of_ranks += share(trial, ~(uint64_t)r);
    for (size_t i = 0; end > 0 && i < trial->recv_bytes / sizeof(float); i++) {
        float sum = of_ranks + (float)end * share(trial, first + i);
        memcpy(expected + i * sizeof sum, &sum, sizeof sum);
    }
}

static void expect_sums(const struct trial *trial, unsigned char *expected)
{
    write_sums(trial, ranks, 0, expected);
}

static void expect_sums_at_root(const struct trial *trial, unsigned char *expected)
{
    if (rank == trial->root) write_sums(trial, ranks, 0, expected);
}

static void expect_own_sums(const struct trial *trial, unsigned char *expected)
{
    size_t first = 0;
    for (int r = 0; r < rank; r++) first += blocks[r];
    write_sums(trial, ranks, first, expected);
}

static void expect_sums_through_here(const struct trial *trial, unsigned char *expected)
{
    write_sums(trial, rank + 1, 0, expected);
}

static void expect_sums_before_here(const struct trial *trial, unsigned char *expected)
{
    write_sums(trial, rank, 0, expected);
}

#define CALLED(name, streamed)                                                                     \
#name, COLLECTIVE, .kind = (streamed), .is_reentrant = true, .post = post_##name,              \
                       .plan = plan_##name
#define WHOLE .open = trial_allocate_alike
#define GATHERING .is_per_rank = true, .open = open_gathering, .close = free_blocks
#define SCATTERING .is_per_rank = true, .open = open_scattering, .close = free_blocks
#define OF_FLOATS .unit = sizeof(float), .fill = fill_terms

const struct operation collectives[] = {
    {CALLED(barrier, 0), WHOLE, .has_one_size = true},
    {CALLED(bcast, SINEW_BCAST), WHOLE, .fill = fill_root, .expect = expect_roots_pattern},
    {CALLED(allgather, SINEW_ALLGATHER), GATHERING, .expect = write_all_patterns},
    {CALLED(allgatherv, SINEW_ALLGATHER), GATHERING, .is_uneven = true,
     .expect = write_all_patterns},
    {CALLED(gather, SINEW_GATHER), GATHERING, .expect = expect_all_at_root},
    {CALLED(gatherv, SINEW_GATHER), GATHERING, .is_uneven = true, .expect = expect_all_at_root},
    {CALLED(scatter, SINEW_SCATTER), SCATTERING, .fill = fill_all_at_root,
     .expect = expect_own_pattern},
    {CALLED(scatterv, SINEW_SCATTER), SCATTERING, .is_uneven = true, .fill = fill_all_at_root,
     .expect = expect_own_pattern},
    {CALLED(allreduce, SINEW_ALLREDUCE), WHOLE, OF_FLOATS, .expect = expect_sums},
    {CALLED(reduce, SINEW_REDUCE), WHOLE, OF_FLOATS, .expect = expect_sums_at_root},
    {CALLED(reduce_scatter, SINEW_REDUCE_SCATTER), SCATTERING, OF_FLOATS,
     .expect = expect_own_sums},
    {CALLED(reduce_scatterv, SINEW_REDUCE_SCATTER), SCATTERING, OF_FLOATS, .is_uneven = true,
     .expect = expect_own_sums},
    {CALLED(scan, SINEW_SCAN), WHOLE, OF_FLOATS, .expect = expect_sums_through_here},
    {CALLED(exscan, SINEW_EXSCAN), WHOLE, OF_FLOATS, .expect = expect_sums_before_here},
    {"split", COLLECTIVE, WHOLE, .has_one_size = true, .post = post_split},
    {0},
};
