/* Plans, with whole blocks and with rows. */
#include "alltoall/forms.h"

#include <stdlib.h>
#include <string.h>

enum { GRAIN = 24, RUNS = 2 };

/* A side whose blocks stand next to each other as columns. One row makes them contiguous. */
struct sheet {
    size_t bytes[MAX_RANKS], row_bytes[MAX_RANKS], offsets[MAX_RANKS];
    size_t rows, stride;
    bool is_packed;
    char *data;
};

/* Takes sizes in grains. Some blocks have half as many rows as the rest. */
static struct sheet sheet_new(const size_t *grains, uint64_t random)
{
    static const size_t row_counts[] = {1, 4, 6, GRAIN};
    struct sheet sheet = {.rows = row_counts[random_below(&random, COUNT_OF(row_counts))]};
    sheet.is_packed = random_below(&random, 2);
    for (int i = 0; i < ranks; i++) {
        int r = sheet.is_packed ? i : ranks - 1 - i;
        size_t rows = sheet.rows > 1 && r % 3 == 1 ? sheet.rows / 2 : sheet.rows;
        sheet.bytes[r] = grains[r] * GRAIN;
        sheet.row_bytes[r] = sheet.bytes[r] / rows;
        sheet.offsets[r] = sheet.stride + (sheet.is_packed ? 0 : random_below(&random, GAP));
        sheet.stride = sheet.offsets[r] + sheet.row_bytes[r];
    }
    sheet.stride += random_below(&random, 3);
    sheet.data = allocate_untouched(sheet.rows * sheet.stride + GAP);
    return sheet;
}

static sinew_layout layout_of(const struct sheet *sheet)
{
    return (sinew_layout){.data = sheet->data,
                          .bytes = sheet->bytes,
                          .offsets = sheet->is_packed ? NULL : sheet->offsets,
                          .row_bytes = sheet->rows > 1 ? sheet->row_bytes : NULL,
                          .stride = sheet->rows > 1 ? sheet->stride : 0};
}

/* Swaps block `r` with its bytes in a row. */
static void swap_block(const struct sheet *sheet, int r, char *flat)
{
    size_t width = sheet->row_bytes[r];
    char *spare = allocate(width);
    for (size_t i = 0; i * width < sheet->bytes[r]; i++) {
        char *row = sheet->data + sheet->offsets[r] + i * sheet->stride;
        memcpy(spare, row, width);
        memcpy(row, flat + i * width, width);
        memcpy(flat + i * width, spare, width);
    }
    free(spare);
}

static void swap_blocks(const struct sheet *sheet, const struct side *side)
{
    for (int r = 0; r < ranks; r++) swap_block(sheet, r, side->data + side->offsets[r]);
}

/* The plan must not need the arrays afterwards. */
static sinew_plan *plan_between(struct sheet send, struct sheet recv)
{
    sinew_layout from = layout_of(&send), to = layout_of(&recv);
    sinew_plan *plan = NULL;
    EXPECT_OK(sinew_plan_alltoallv(world, &from, &to, &plan));
    explicit_bzero(&send, sizeof send);
    explicit_bzero(&recv, sizeof recv);
    return plan;
}

/* In the last run, rank 1 takes part without its plan. */
static void run_plan(enum shape shape, size_t most)
{
    struct trial grains = trial_draw(shape, most / GRAIN + 1);
    struct sheet send = sheet_new(grains.send.bytes, block_seed(grains.seed, rank, 0));
    struct sheet recv = sheet_new(grains.recv.bytes, block_seed(grains.seed, rank, 1));
    sinew_plan *plan = plan_between(send, recv);
    for (int run = 0; run < RUNS; run++) {
        struct trial trial = {.seed = fresh_seed()};
        memcpy(trial.send.bytes, send.bytes, sizeof send.bytes);
        memcpy(trial.recv.bytes, recv.bytes, sizeof recv.bytes);
        trial_prepare(&trial, APART, PACKED, PACKED);
        if (run == RUNS - 1 && rank == 1) {
            EXPECT_OK(trial_post(&trial, NULL));
        } else {
            sinew_request *request = NULL;
            swap_blocks(&send, &trial.send);
            EXPECT_OK(sinew_plan_run(plan, (run + rank) % 2 ? &request : NULL));
            EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
            swap_blocks(&send, &trial.send);
            swap_blocks(&recv, &trial.recv);
        }
        trial_finish(&trial, true);
        EXPECT(is_untouched(recv.data, recv.rows * recv.stride + GAP));
    }
    EXPECT_OK(sinew_plan_free(plan));
    free(send.data), free(recv.data);
}

void try_plans(void)
{
    run_plan(RANDOM, SMALL);
    run_plan(RANDOM, MEDIUM);
    run_plan(RANDOM, LARGE);
    run_plan(ONE_LARGE, 4 * LARGE);
}

static size_t first_of(size_t count, int r)
{
    return count * r / ranks;
}

static size_t share_of(size_t count, int r)
{
    return first_of(count, r + 1) - first_of(count, r);
}

/* As in an FFT: each rank begins with some rows of a matrix, and ends with some of its transpose.
 * It transposes its own part, and the plan sets the pieces side by side. A second plan undoes it.
 */
static void transpose(size_t height, size_t width)
{
    size_t rows = share_of(height, rank), columns = share_of(width, rank);
    size_t turned_bytes[MAX_RANKS], result_bytes[MAX_RANKS], row_bytes[MAX_RANKS];
    for (int r = 0; r < ranks; r++) {
        turned_bytes[r] = share_of(width, r) * rows * sizeof(uint64_t);
        row_bytes[r] = share_of(height, r) * sizeof(uint64_t);
        result_bytes[r] = columns * row_bytes[r];
    }
    uint64_t *turned = allocate(width * rows * sizeof *turned);
    uint64_t *result = allocate(columns * height * sizeof *result);
    sinew_layout packed = {.data = turned, .bytes = turned_bytes};
    sinew_layout strided = {.data = result,
                            .bytes = result_bytes,
                            .row_bytes = row_bytes,
                            .stride = height * sizeof *result};
    sinew_plan *forward = NULL, *back = NULL;
    EXPECT_OK(sinew_plan_alltoallv(world, &packed, &strided, &forward));
    EXPECT_OK(sinew_plan_alltoallv(world, &strided, &packed, &back));

    /* The element in row y and column x is base + y * width + x. */
    uint64_t base = fresh_seed() << 32;
    for (size_t i = 0; i < width * rows; i++)
        turned[i] = base + (first_of(height, rank) + i % rows) * width + i / rows;
    EXPECT_OK(sinew_plan_run(forward, NULL));
    for (size_t i = 0; i < columns * height; i++)
        EXPECT_EQUAL(result[i]++, base + i % height * width + first_of(width, rank) + i / height);
    EXPECT_OK(sinew_plan_run(back, NULL));
    for (size_t i = 0; i < width * rows; i++)
        EXPECT_EQUAL(turned[i], base + (first_of(height, rank) + i % rows) * width + i / rows + 1);

    EXPECT_OK(sinew_plan_free(forward));
    EXPECT_OK(sinew_plan_free(back));
    free(turned), free(result);
}

void try_transposes(void)
{
    transpose(3, 2); /* some ranks have no rows, or no columns */
    transpose(301, 203);
}
