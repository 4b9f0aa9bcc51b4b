#include "alltoall/matrix.h"

#include <stdlib.h>
#include <string.h>

static uint64_t last_seed;

uint64_t fresh_seed(void)
{
    return ++last_seed;
}

void restart_seeds(void)
{
    last_seed = 0;
}

uint64_t block_seed(uint64_t seed, int from, int to)
{
    return (seed * MAX_RANKS + from) * MAX_RANKS + to;
}

void *allocate_untouched(size_t bytes)
{
    return memset(allocate(bytes), UNTOUCHED, bytes);
}

bool is_untouched(const void *data, size_t bytes)
{
    const char *first = data;
    return !bytes || (*first == UNTOUCHED && !memcmp(first, first + 1, bytes - 1));
}

static size_t draw_size(uint64_t seed, enum shape shape, size_t most, int from, int to)
{
    uint64_t random =
        shape == SYMMETRIC && from > to ? block_seed(seed, to, from) : block_seed(seed, from, to);
    int hot = (int)random_below(&seed, ranks), other = (int)random_below(&seed, ranks);
    size_t small = min_size(random_below(&random, 100), most);
    size_t limit = random_below(&random, 2) ? most : most >> random_below(&random, 16);
    size_t any = random_below(&random, limit + 1);
    switch (shape) {
    case HOT_RECEIVER:
        return to == hot ? most - small : small;
    case HOT_SENDER:
        return from == hot ? most - small : small;
    case ONE_LARGE:
        return from == hot && to == other ? most : small;
    case MOSTLY_EMPTY:
        return random_below(&random, ranks + 1) ? 0 : any;
    case UNIFORM:
        return most;
    default:
        return random_below(&random, 4) ? any : 0;
    }
}

struct trial trial_draw(enum shape shape, size_t most)
{
    struct trial trial = {.seed = fresh_seed()};
    for (int r = 0; r < ranks; r++) {
        trial.send.bytes[r] = draw_size(trial.seed, shape, most, rank, r);
        trial.recv.bytes[r] = draw_size(trial.seed, shape, most, r, rank);
    }
    return trial;
}

static void lay_out(struct side *side, enum layout layout, uint64_t random)
{
    int order[MAX_RANKS] = {0};
    for (int i = 0; i < ranks; i++) {
        int other = layout == PACKED ? i : (int)random_below(&random, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    side->layout = layout;
    for (int i = 0; i < ranks; i++) {
        if (layout == SCATTERED) side->span += random_below(&random, GAP);
        side->offsets[order[i]] = side->span;
        side->span += side->bytes[order[i]];
    }
    side->span += GAP;
}

void trial_prepare(struct trial *trial, enum buffers buffers, enum layout send_layout,
                   enum layout recv_layout)
{
    struct side *send = &trial->send, *recv = &trial->recv;
    uint64_t random = block_seed(trial->seed, rank, rank);
    trial->buffers = buffers;
    lay_out(send, send_layout, random);
    if (buffers == MIRRORED)
        lay_out(recv, send_layout, random);
    else
        lay_out(recv, recv_layout, ~random);
    if (buffers != APART) recv->span = max_size(send->span, recv->span);
    recv->data = allocate_untouched(recv->span);
    send->data = buffers == APART ? allocate(send->span) : recv->data;
    for (int to = 0; to < ranks; to++)
        pattern_fill(send->data + send->offsets[to], send->bytes[to],
                     block_seed(trial->seed, rank, to));
}

struct trial trial_new(enum shape shape, size_t most, enum buffers buffers)
{
    struct trial trial = trial_draw(shape, most);
    uint64_t random = block_seed(trial.seed, rank, 0), layouts = random_below(&random, 4);
    trial_prepare(&trial, buffers, layouts % 2, layouts / 2);
    return trial;
}

int trial_post(const struct trial *trial, sinew_request **request)
{
    struct side send = trial->send, recv = trial->recv;
    int result =
        sinew_alltoallv(world, trial->buffers == APART ? send.data : SINEW_IN_PLACE, send.bytes,
                        offsets_of(&send), recv.data, recv.bytes, offsets_of(&recv), request);
    explicit_bzero(&send, sizeof send);
    explicit_bzero(&recv, sizeof recv);
    return result;
}

void trial_finish(struct trial *trial, bool succeeded)
{
    struct side *send = &trial->send, *recv = &trial->recv;
    for (int r = 0; r < ranks; r++) {
        char *block = recv->data + recv->offsets[r];
        if (succeeded) EXPECT_PATTERN(block, recv->bytes[r], block_seed(trial->seed, r, rank));
        memset(block, UNTOUCHED, recv->bytes[r]);
    }
    for (int r = 0; r < ranks; r++) {
        char *block = send->data + send->offsets[r];
        if (trial->buffers == APART)
            EXPECT_PATTERN(block, send->bytes[r], block_seed(trial->seed, rank, r));
        memset(block, UNTOUCHED, send->bytes[r]);
    }
    EXPECT_THAT(is_untouched(recv->data, recv->span),
                "a byte outside the blocks was written, with seed %d", (int)trial->seed);
    if (trial->buffers == APART) free(send->data);
    free(recv->data);
}

void trial_run(enum shape shape, size_t most, enum buffers buffers)
{
    struct trial trial = trial_new(shape, most, buffers);
    EXPECT_OK(trial_post(&trial, NULL));
    trial_finish(&trial, true);
}

void trial_run_mismatch(int from, int to, size_t sent, size_t expected, enum buffers buffers)
{
    struct trial trial = trial_draw(UNIFORM, 77);
    if (rank == from) trial.send.bytes[to] = sent;
    if (rank == to) trial.recv.bytes[from] = expected;
    /* So that each of the two has equal sides, and only comparing with the other shows the fault.
     */
    if (buffers == MIRRORED && from != to) {
        if (rank == from) trial.recv.bytes[to] = sent;
        if (rank == to) trial.send.bytes[from] = expected;
    }
    trial_prepare(&trial, buffers, trial.seed % 3 ? PACKED : SCATTERED, SCATTERED);
    uint64_t random = trial.seed;
    sinew_request *request = NULL;
    int result = trial_post(&trial, random_below(&random, 2) ? NULL : &request);
    if (result == SINEW_OK) result = sinew_wait(&request, SINEW_FOREVER);

    bool notices = rank == to || (rank == from && buffers == MIRRORED);
    EXPECT_THAT(result == (notices ? SINEW_ERR_MISMATCH : SINEW_OK),
                "rank %d sent %zu bytes for rank %d's %zu, and the result here is %d: %s", from,
                sent, to, expected, result, result ? sinew_last_error() : "success");
    if (notices) {
        EXPECT_MENTION("rank %d", from);
        EXPECT_MENTION("rank %d", to);
        EXPECT_MENTION("%zu", sent);
        EXPECT_MENTION("%zu", expected);
    }
    trial_finish(&trial, !notices);
}
