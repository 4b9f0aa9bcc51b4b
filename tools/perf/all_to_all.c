/* The all-to-all in each of its forms. */
#include "perf/operation.h"
#include "perf/workload.h"

enum { ROWS = 4 }; /* of a strided block */

/* By rank. */
static size_t *sent, *received;

/* Of the blocks that are not empty. */
static int *destinations;
static size_t *nonempty;
static size_t nonempty_count;

static sinew_inbox inbox;

static size_t total_of(const size_t *blocks)
{
    size_t total = 0;
    for (int r = 0; r < ranks; r++) total += blocks[r];
    return total;
}

static void size_blocks(struct trial *trial)
{
    sent = allocate(ranks, sizeof *sent);
    received = allocate(ranks, sizeof *received);
    for (int r = 0; r < ranks; r++) sent[r] = trial->bytes;
    if (trial->operation->takes_workload) workload_fill(trial->workload, trial->bytes, sent);
    for (int r = 0; r < ranks; r++) sent[r] -= sent[r] % max_size(trial->operation->unit, 1);
    check(sinew_alltoall(world, sent, received, sizeof *sent, NULL));
    trial->blocks = sent;
    trial->recv_blocks = received;

    destinations = allocate(ranks, sizeof *destinations);
    nonempty = allocate(ranks, sizeof *nonempty);
    nonempty_count = 0;
    for (int r = 0; r < ranks; r++) {
        destinations[nonempty_count] = r;
        nonempty[nonempty_count] = sent[r];
        nonempty_count += sent[r] > 0;
    }
    uint64_t total = total_of(sent);
    check(sinew_allreduce(world, SINEW_IN_PLACE, &total, 1, SINEW_UINT64, SINEW_SUM, NULL));
    trial->moved = total / ranks;
    if (trial->operation->takes_workload && options.matrix) trial->bytes = trial->moved / ranks;
}

static void open_blocks(struct trial *trial)
{
    size_blocks(trial);
    trial_allocate(trial, total_of(sent), total_of(received));
}

static void close_blocks(struct trial *trial)
{
    (void)trial;
    sinew_inbox_free(&inbox);
    inbox = (sinew_inbox){0};
    free(sent);
    free(received);
    free(destinations);
    free(nonempty);
}

static void write_outgoing(const struct trial *trial, const size_t *blocks, unsigned char *data)
{
    for (int to = 0; to < ranks; data += blocks[to++])
        write_pattern(trial, rank, to, data, blocks[to]);
}

static void write_incoming(const struct trial *trial, const size_t *blocks, unsigned char *data)
{
    for (int from = 0; from < ranks; data += blocks[from++])
        write_pattern(trial, from, rank, data, blocks[from]);
}

static void fill_blocks(struct trial *trial)
{
    write_outgoing(trial, sent, trial->send);
}

static void expect_blocks(const struct trial *trial, unsigned char *expected)
{
    write_incoming(trial, received, expected);
}

static int post_alltoall(struct trial *trial, sinew_request **request)
{
    return sinew_alltoall(world, trial->send, trial->recv, trial->bytes, request);
}

static int post_alltoallv(struct trial *trial, sinew_request **request)
{
    return sinew_alltoallv(world, trial->send, sent, NULL, trial->recv, received, NULL, request);
}

static int plan_alltoallv(struct trial *trial)
{
    return sinew_plan_alltoallv(world, &(sinew_layout){.data = trial->send, .bytes = sent},
                                &(sinew_layout){.data = trial->recv, .bytes = received},
                                &trial->plan);
}

/* ---- In place -------------------------------------------------------------------------------- */

static void open_in_place(struct trial *trial)
{
    size_blocks(trial);
    trial_allocate(trial, 0, max_size(total_of(sent), total_of(received)));
}

static void fill_in_place(struct trial *trial)
{
    write_outgoing(trial, sent, trial->recv);
}

static int post_in_place(struct trial *trial, sinew_request **request)
{
    return sinew_alltoallv(world, SINEW_IN_PLACE, sent, NULL, trial->recv, received, NULL, request);
}

/* What lies beyond the result is not specified. */
static bool collect_in_place(struct trial *trial)
{
    size_t bytes = total_of(received);
    memset(trial->recv + bytes, UNTOUCHED, trial->recv_bytes - bytes);
    return true;
}

/* ---- Strided: the blocks are received as columns, as in a transposition ---------------------- */

static int plan_strided(struct trial *trial)
{
    size_t *row_bytes = allocate(ranks, sizeof *row_bytes);
    for (int r = 0; r < ranks; r++) row_bytes[r] = trial->bytes / ROWS;
    sinew_layout columns = {.data = trial->recv, .bytes = received};
    if (trial->bytes) columns.row_bytes = row_bytes, columns.stride = ranks * *row_bytes;
    int result = sinew_plan_alltoallv(world, &(sinew_layout){.data = trial->send, .bytes = sent},
                                      &columns, &trial->plan);
    free(row_bytes);
    return result;
}

static void expect_columns(const struct trial *trial, unsigned char *expected)
{
    size_t row_bytes = trial->bytes / ROWS;
    unsigned char *block = allocate(trial->bytes, 1);
    for (int from = 0; from < ranks; from++) {
        write_pattern(trial, from, rank, block, trial->bytes);
        for (size_t row = 0; row < ROWS; row++)
            memcpy(expected + (row * ranks + from) * row_bytes, block + row * row_bytes, row_bytes);
    }
    free(block);
}

/* ---- Exchanges and replies ------------------------------------------------------------------- */

static int post_exchange(struct trial *trial, sinew_request **request)
{
    return sinew_exchange(world, trial->send, sent, NULL, &inbox, request);
}

static int post_sparse(struct trial *trial, sinew_request **request)
{
    return sinew_exchange_sparse(world, nonempty_count, destinations, trial->send, nonempty, NULL,
                                 &inbox, request);
}

static bool collect_inbox(struct trial *trial)
{
    if (inbox.bytes != trial->recv_bytes) return false;
    for (size_t i = 0; i < inbox.count; i++)
        if ((unsigned)inbox.sources[i] >= (unsigned)ranks ||
            inbox.sizes[i] != received[inbox.sources[i]])
            return false;
    if (inbox.bytes) memcpy(trial->recv, inbox.data, inbox.bytes);
    return true;
}

/* The replies are in `send`, and go the other way. */
static void open_reply(struct trial *trial)
{
    size_blocks(trial);
    trial_allocate(trial, total_of(received), total_of(sent));
    check(sinew_exchange(world, trial->recv, sent, NULL, &inbox, NULL));
}

static void fill_replies(struct trial *trial)
{
    write_outgoing(trial, received, trial->send);
}

static int post_reply(struct trial *trial, sinew_request **request)
{
    return sinew_reply(world, &inbox, trial->send, trial->recv, SINEW_UINT8, SINEW_REPLACE,
                       request);
}

static void expect_replies(const struct trial *trial, unsigned char *expected)
{
    write_incoming(trial, sent, expected);
}

/* Turns each word of a pattern into a float from 1 to 2, and adds `base`. */
static void make_floats(unsigned char *data, size_t bytes, float base)
{
    for (size_t at = 0; at < bytes; at += sizeof(float)) {
        uint32_t word = 0;
        memcpy(&word, data + at, sizeof word);
        float value = 1 + (float)(word % 1024) / 1024;
        value += base;
        memcpy(data + at, &value, sizeof value);
    }
}

static void fill_terms(struct trial *trial)
{
    fill_replies(trial);
    make_floats(trial->send, trial->send_bytes, 0);
}

static int post_summed_reply(struct trial *trial, sinew_request **request)
{
    return sinew_reply(world, &inbox, trial->send, trial->recv, SINEW_FLOAT32, SINEW_SUM, request);
}

static void expect_sums(const struct trial *trial, unsigned char *expected)
{
    float untouched = 0;
    memset(&untouched, UNTOUCHED, sizeof untouched);
    expect_replies(trial, expected);
    make_floats(expected, trial->recv_bytes, untouched);
}

#define ALL_TO_ALL COLLECTIVE, .is_per_rank = true, .close = close_blocks
#define OUT_OF_PLACE ALL_TO_ALL, .open = open_blocks, .fill = fill_blocks

const struct operation all_to_alls[] = {
    {"alltoall", OUT_OF_PLACE, .kind = SINEW_ALLTOALL, .is_reentrant = true, .post = post_alltoall,
     .plan = plan_alltoallv, .expect = expect_blocks},
    {"alltoallv", OUT_OF_PLACE, .kind = SINEW_ALLTOALL, .is_reentrant = true,
     .takes_workload = true, .post = post_alltoallv, .plan = plan_alltoallv,
     .expect = expect_blocks},
    {"alltoallv_in_place", ALL_TO_ALL, .takes_workload = true, .open = open_in_place,
     .post = post_in_place, .fill = fill_in_place, .collect = collect_in_place,
     .expect = expect_blocks},
    {"alltoallv_strided", OUT_OF_PLACE, .unit = ROWS, .plan = plan_strided,
     .expect = expect_columns},
    {"exchange", OUT_OF_PLACE, .takes_workload = true, .post = post_exchange,
     .collect = collect_inbox, .expect = expect_blocks},
    {"exchange_sparse", OUT_OF_PLACE, .takes_workload = true, .post = post_sparse,
     .collect = collect_inbox, .expect = expect_blocks},
    {"reply", ALL_TO_ALL, .takes_workload = true, .open = open_reply, .post = post_reply,
     .fill = fill_replies, .expect = expect_replies},
    {"reply_summed", ALL_TO_ALL, .unit = sizeof(float), .takes_workload = true, .open = open_reply,
     .post = post_summed_reply, .fill = fill_terms, .expect = expect_sums},
    {0},
};
