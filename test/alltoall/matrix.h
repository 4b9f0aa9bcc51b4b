/* All-to-alls with known answers. Every rank draws the same matrix of sizes from the same seed. */
#pragma once

#include "support/ranks.h"

enum { MAX_RANKS = 32, GAP = 40, UNTOUCHED = 0x5a };

enum shape {
    RANDOM, /* a quarter of the blocks are empty, and the others spread over each magnitude */
    HOT_RECEIVER,
    HOT_SENDER,
    ONE_LARGE,
    MOSTLY_EMPTY,
    UNIFORM,
    SYMMETRIC,
    SHAPE_COUNT
};

enum layout { PACKED, SCATTERED /* in any order, with gaps */ };

enum buffers {
    APART,
    IN_PLACE,
    MIRRORED /* in place, with one layout for both sides; for a symmetric matrix */
};

struct side {
    size_t bytes[MAX_RANKS], offsets[MAX_RANKS], span;
    enum layout layout;
    char *data;
};

struct trial {
    uint64_t seed;
    enum buffers buffers;
    struct side send, recv;
};

/* The same on all ranks and never repeated, so that stale data cannot pass for new. */
uint64_t fresh_seed(void);
void restart_seeds(void);

/* Sets the sizes, of up to `most`. They may be changed before the trial is prepared. */
struct trial trial_draw(enum shape shape, size_t most);

void trial_prepare(struct trial *trial, enum buffers buffers, enum layout send, enum layout recv);

/* Drawn and prepared, with random layouts. */
struct trial trial_new(enum shape shape, size_t most, enum buffers buffers);

/* Posts it on `world`. The arrays are spoiled as soon as the call returns. */
int trial_post(const struct trial *trial, sinew_request **request);

/* Verifies and frees. After a failure the blocks may hold anything, but all else is untouched. */
void trial_finish(struct trial *trial, bool succeeded);

/* All of the above. */
void trial_run(enum shape shape, size_t most, enum buffers buffers);

/* Only `to` may report the wrong size. If MIRRORED the way back is wrong too, and so must `from`.
 */
void trial_run_mismatch(int from, int to, size_t sent, size_t expected, enum buffers buffers);

uint64_t block_seed(uint64_t seed, int from, int to);

static inline const size_t *offsets_of(const struct side *side)
{
    return side->layout == PACKED ? NULL : side->offsets;
}

void *allocate_untouched(size_t bytes);
bool is_untouched(const void *data, size_t bytes);
