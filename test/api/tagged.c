/* Tagged messages. Most go round the ring, so one job covers each kind of route that it has. */
#include "support/ranks.h"

#include <stdlib.h>
#include <string.h>

enum { GUARD = 64 };

/* From empty, through eager, to far into rendezvous. */
static const size_t sizes[] = {0, 1, 40, 1000, 9000, 17000, 70000, MIB + 5};

static sinew_request *post_send(int to, uint64_t tag, const void *data, size_t bytes)
{
    sinew_request *request = NULL;
    EXPECT_OK(sinew_send(world, to, tag, data, bytes, &request));
    return request;
}

static void finish(sinew_request *request)
{
    EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
}

static void expect_status(const sinew_status *status, int source, uint64_t tag, size_t bytes)
{
    EXPECT_EQUAL(status->source, source);
    EXPECT_EQUAL(status->tag, tag);
    EXPECT_EQUAL(status->bytes, bytes);
}

static void expect_zeros(const char *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) EXPECT_THAT(!data[i], "byte %zu of a guard was written", i);
}

/* Sends `bytes` to `to` and receives as many from `from`, before or after they have arrived. */
static void pass(int to, int from, size_t bytes, size_t capacity, bool receive_first)
{
    char *out = pattern_new(bytes, bytes + rank), *block = allocate(GUARD + capacity + GUARD);
    char *in = block + GUARD - bytes % 8;
    sinew_status status = {0};
    sinew_request *send = NULL, *receive = NULL;
    if (!receive_first) {
        send = post_send(to, bytes, out, bytes);
        EXPECT_OK(sinew_probe(world, from, bytes, &status, SINEW_FOREVER));
        expect_status(&status, from, bytes, bytes);
        status = (sinew_status){0};
    }
    int result = sinew_recv(world, from, bytes, in, capacity, &status, &receive);
    if (receive_first) {
        EXPECT(result == SINEW_OK && receive);
        EXPECT_OK(sinew_barrier(world, NULL));
        EXPECT_OK(sinew_send(world, to, bytes, out, bytes, NULL));
        memset(out, 0, bytes);
    }
    if (result == SINEW_OK) result = sinew_wait(&receive, SINEW_FOREVER);
    EXPECT(!receive);
    EXPECT_EQUAL(result, bytes > capacity ? SINEW_ERR_TRUNCATED : SINEW_OK);
    if (bytes > capacity) EXPECT_MENTION("%zu", bytes), EXPECT_MENTION("%zu", capacity);
    finish(send);

    size_t kept = min_size(bytes, capacity);
    expect_status(&status, from, bytes, bytes);
    EXPECT_PATTERN(in, kept, bytes + from);
    expect_zeros(block, in - block);
    expect_zeros(in + kept, GUARD);
    free(out);
    free(block);
}

static void pass_both_ways(size_t bytes, size_t capacity)
{
    pass(next, previous, bytes, capacity, true);
    pass(next, previous, bytes, capacity, false);
}

ON_RANKS(carries_sizes_around_each_power_of_two)
{
    for (size_t bytes = 0; bytes < 130; bytes++) pass_both_ways(bytes, bytes);
    for (size_t power = 256; power <= 4 * MIB; power *= 2)
        for (size_t bytes = power - 1; bytes <= power + 1; bytes++)
            pass_both_ways(bytes, bytes + bytes % 2 * 100);
}

ON_RANKS(truncates_without_overrunning)
{
    for (size_t i = 1; i < COUNT_OF(sizes); i++) {
        pass_both_ways(sizes[i], sizes[i] - 1);
        pass_both_ways(sizes[i], sizes[i] / 3);
        pass_both_ways(sizes[i], 0);
    }
}

/* Over shared memory, the buffers that payloads came in carry the answers. */
ON_RANKS(keeps_payloads_apart_in_a_long_conversation)
{
    enum { TURNS = 200, MOST = 100000 };
    int partner = rank ^ 1;
    if (partner >= ranks) return;
    char *data = allocate(MOST);
    uint64_t random = 1;
    for (int turn = 0; turn < TURNS; turn++)
        for (uint64_t left = 1 + random_below(&random, 6); left > 0; left--) {
            size_t bytes = random_below(&random, MOST) >> random_below(&random, 10);
            if (turn % 2 == rank % 2) {
                pattern_fill(data, bytes, random);
                EXPECT_OK(sinew_send(world, partner, 0, data, bytes, NULL));
            } else {
                EXPECT_OK(sinew_recv(world, partner, 0, data, MOST, NULL, NULL));
                EXPECT_PATTERN(data, bytes, random);
            }
        }
    free(data);
}

ON_RANKS(sends_to_itself)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        for (int receive_first = 0; receive_first < 2; receive_first++) {
            pass(rank, rank, sizes[i], sizes[i], receive_first);
            pass(rank, rank, sizes[i], sizes[i] / 2, receive_first);
        }
}

ON_RANKS(takes_null_for_no_bytes_and_for_the_status)
{
    sinew_request *send = post_send(next, 5, NULL, 0);
    EXPECT_OK(sinew_recv(world, previous, 5, NULL, 0, NULL, NULL));
    finish(send);
    EXPECT_OK(sinew_sendv(world, next, 6, NULL, 0, &send));
    EXPECT_OK(sinew_recvv(world, previous, 6, NULL, 0, NULL, NULL));
    finish(send);
}

ON_RANKS(tells_all_bits_of_a_tag_apart)
{
    uint64_t tags[66] = {[64] = 0, [65] = SINEW_ANY_TAG - 1};
    sinew_request *sends[COUNT_OF(tags)];
    for (int bit = 0; bit < 64; bit++) tags[bit] = UINT64_C(1) << bit;
    for (size_t i = 0; i < COUNT_OF(tags); i++) sends[i] = post_send(next, tags[i], &tags[i], 8);
    for (size_t i = COUNT_OF(tags); i--;) {
        uint64_t value = 3;
        EXPECT_OK(sinew_recv(world, previous, tags[i], &value, sizeof value, NULL, NULL));
        EXPECT_EQUAL(value, tags[i]);
    }
    EXPECT_OK(sinew_wait_all(sends, COUNT_OF(sends), NULL, SINEW_FOREVER));
}

/* All send to all, small behind large, and each sender's messages must match in order. */
ON_RANKS(keeps_each_senders_order_under_wildcards)
{
    enum { EACH = 3 * COUNT_OF(sizes) };
    size_t most = sizes[COUNT_OF(sizes) - 1];
    char *out = pattern_new(most, rank), *in = allocate(most);
    sinew_request **sends = allocate(sizeof(sinew_request *[EACH]) * ranks);
    size_t *counts = allocate(ranks * sizeof *counts);
    for (int i = 0; i < EACH * ranks; i++)
        sends[i] =
            post_send(i % ranks, i / ranks, out, sizes[(size_t)(i / ranks) * 5 % COUNT_OF(sizes)]);
    for (int i = 0; i < EACH * ranks; i++) {
        sinew_status status;
        EXPECT_OK(sinew_recv(world, SINEW_ANY_RANK, SINEW_ANY_TAG, in, most, &status, NULL));
        EXPECT(status.source >= 0 && status.source < ranks);
        size_t count = counts[status.source]++;
        expect_status(&status, status.source, count, sizes[count * 5 % COUNT_OF(sizes)]);
        EXPECT_PATTERN(in, status.bytes, status.source);
    }
    EXPECT_OK(sinew_wait_all(sends, (size_t)EACH * ranks, NULL, SINEW_FOREVER));
    free(out);
    free(in);
    free(sends);
    free(counts);
}

enum { MODEL_COUNT = 120, MODEL_TAGS = 4 };

/* Random receives with and without wildcards, against the rule applied by brute force. Each takes
 * the earliest message that it matches and that no earlier receive took, whichever came first. */
static void match_like_the_model(uint64_t random, bool receive_first)
{
    int numbers[MODEL_COUNT], wanted[MODEL_COUNT], got[MODEL_COUNT];
    uint64_t tags[MODEL_COUNT];
    bool taken[MODEL_COUNT] = {0};
    sinew_request *sends[MODEL_COUNT], *receives[MODEL_COUNT];
    for (int i = 0; i < MODEL_COUNT; i++) {
        numbers[i] = i;
        tags[i] = random_below(&random, MODEL_TAGS);
        if (!receive_first) sends[i] = post_send(next, tags[i], &numbers[i], sizeof(int));
    }
    EXPECT_OK(sinew_barrier(world, NULL));
    for (int i = 0; i < MODEL_COUNT; i++) {
        int some = (int)random_below(&random, MODEL_COUNT), first = 0;
        while (taken[some]) some = (some + 1) % MODEL_COUNT;
        uint64_t tag = random_below(&random, 3) ? tags[some] : SINEW_ANY_TAG;
        while (taken[first] || (tag != SINEW_ANY_TAG && tags[first] != tag)) first++;
        taken[first] = true;
        wanted[i] = first;
        int from = random_below(&random, 2) ? previous : SINEW_ANY_RANK;
        EXPECT_OK(sinew_recv(world, from, tag, &got[i], sizeof(int), NULL, &receives[i]));
    }
    EXPECT_OK(sinew_barrier(world, NULL));
    for (int i = 0; receive_first && i < MODEL_COUNT; i++)
        sends[i] = post_send(next, tags[i], &numbers[i], sizeof(int));
    EXPECT_OK(sinew_wait_all(receives, MODEL_COUNT, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_wait_all(sends, MODEL_COUNT, NULL, SINEW_FOREVER));
    for (int i = 0; i < MODEL_COUNT; i++) EXPECT_EQUAL(got[i], wanted[i]);
}

ON_RANKS(matches_receives_in_the_order_posted)
{
    for (int seed = 0; seed < 10; seed++) match_like_the_model(seed, seed % 2);
}

ON_RANKS(matches_only_the_named_source)
{
    sinew_request **sends = allocate(ranks * sizeof(sinew_request *));
    for (int to = 0; to < ranks; to++) sends[to] = post_send(to, 9, &rank, sizeof rank);
    for (int from = ranks - 1; from >= 0; from--) {
        int value = -1;
        uint64_t tag = from % 2 ? 9 : SINEW_ANY_TAG;
        EXPECT_OK(sinew_recv(world, from, tag, &value, sizeof value, NULL, NULL));
        EXPECT_EQUAL(value, from);
    }
    EXPECT_OK(sinew_wait_all(sends, ranks, NULL, SINEW_FOREVER));
    free(sends);
}

ON_RANKS(probes_without_consuming)
{
    char data[30] = {0};
    sinew_status status;
    sinew_request *sends[] = {post_send(next, 1, data, 10), post_send(next, 2, data, 20)};
    for (int again = 0; again < 2; again++) {
        EXPECT_OK(sinew_probe(world, SINEW_ANY_RANK, 2, &status, again ? 0 : SINEW_FOREVER));
        expect_status(&status, previous, 2, 20);
        EXPECT_OK(sinew_probe(world, previous, SINEW_ANY_TAG, &status, 0));
        expect_status(&status, previous, 1, 10);
        EXPECT_EQUAL(sinew_probe(world, previous, 3, &status, again), SINEW_ERR_TIMEOUT);
    }
    char in[30];
    EXPECT_OK(sinew_recv(world, previous, 1, in, sizeof in, NULL, NULL));
    EXPECT_OK(sinew_probe(world, SINEW_ANY_RANK, SINEW_ANY_TAG, &status, 0));
    expect_status(&status, previous, 2, 20);
    EXPECT_OK(sinew_recv(world, previous, 2, in, sizeof in, NULL, NULL));
    EXPECT_OK(sinew_wait_all(sends, COUNT_OF(sends), NULL, SINEW_FOREVER));
}

ON_RANKS(allocates_for_an_unknown_size)
{
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t bytes = sizes[i / 2];
        void *out = pattern_new(bytes, rank), *in = &in;
        sinew_status status;
        sinew_request *receive = NULL;
        if (i % 2) EXPECT_OK(sinew_recv_alloc(world, SINEW_ANY_RANK, i, &in, &status, &receive));
        EXPECT_OK(sinew_barrier(world, NULL));
        sinew_request *send = post_send(next, i, out, bytes);
        if (i % 2 == 0) EXPECT_OK(sinew_recv_alloc(world, previous, i, &in, &status, NULL));
        finish(receive);
        finish(send);
        expect_status(&status, previous, i, bytes);
        EXPECT(!in == !bytes);
        EXPECT_PATTERN(in, bytes, previous);
        free(in);
        free(out);
    }
}

/* Cuts `bytes` at random, with some empty pieces, and gives each piece its own memory. */
static struct iovec *pieces_new(size_t bytes, size_t count, uint64_t *random)
{
    struct iovec *pieces = allocate(count * sizeof *pieces);
    for (size_t i = 0; i < count; i++) {
        size_t length = min_size(bytes, random_below(random, 2 * bytes / (count - i) + 2));
        if (i % 5 == 3) length = 0;
        if (i == count - 1) length = bytes;
        pieces[i] = (struct iovec){length ? allocate(length) : NULL, length};
        bytes -= length;
    }
    return pieces;
}

static void pass_pieces(size_t bytes, size_t capacity, size_t out_count, size_t in_count)
{
    uint64_t random = bytes + rank;
    struct iovec *out = pieces_new(bytes, out_count, &random);
    struct iovec *in = pieces_new(capacity, in_count, &random);
    char *flat = pattern_new(max_size(bytes, capacity), rank), *at = flat;
    for (size_t i = 0; i < out_count; at += out[i++].iov_len)
        if (out[i].iov_len) memcpy(out[i].iov_base, at, out[i].iov_len);

    /* The arrays are spoiled as soon as each call returns. */
    struct iovec *lent = allocate(max_size(out_count, in_count) * sizeof *lent);
    sinew_request *send = NULL, *receive = NULL;
    sinew_status status;
    EXPECT_OK(
        sinew_sendv(world, next, 1, memcpy(lent, out, out_count * sizeof *out), out_count, &send));
    memcpy(lent, in, in_count * sizeof *in);
    int result = sinew_recvv(world, previous, 1, lent, in_count, &status, &receive);
    explicit_bzero(lent, max_size(out_count, in_count) * sizeof *lent);
    if (result == SINEW_OK) result = sinew_wait(&receive, SINEW_FOREVER);
    EXPECT_EQUAL(result, bytes > capacity ? SINEW_ERR_TRUNCATED : SINEW_OK);
    finish(send);

    at = flat;
    for (size_t i = 0; i < in_count; i++) {
        if (in[i].iov_len) at = mempcpy(at, in[i].iov_base, in[i].iov_len);
        free(in[i].iov_base);
    }
    expect_status(&status, previous, 1, bytes);
    EXPECT_PATTERN(flat, min_size(bytes, capacity), previous);
    if (capacity > bytes) expect_zeros(flat + bytes, capacity - bytes);
    for (size_t i = 0; i < out_count; i++) free(out[i].iov_base);
    free(out);
    free(in);
    free(lent);
    free(flat);
}

ON_RANKS(gathers_and_scatters_pieces)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        pass_pieces(sizes[i], sizes[i], 1, 7);
        pass_pieces(sizes[i], sizes[i] + 50, 7, 1);
        pass_pieces(sizes[i], sizes[i] + 50, 2000, 1500);
        pass_pieces(sizes[i], sizes[i] / 2, 3, 9);
    }
}
