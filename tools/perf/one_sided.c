/* Windows, atomics and grants. */
#include "perf/operation.h"

enum { BLOCKS = 4 }; /* of a strided transfer, or one in pieces */

static sinew_window *window;

static void open_for_writing(struct trial *trial)
{
    trial_allocate_alike(trial);
    check(sinew_window_create(world, trial->recv, trial->recv_bytes, &window));
}

static void open_for_reading(struct trial *trial)
{
    trial_allocate_alike(trial);
    check(sinew_window_create(world, trial->send, trial->send_bytes, &window));
}

static void close_window(struct trial *trial)
{
    (void)trial;
    check(sinew_window_free(window));
}

static int flush(struct trial *trial)
{
    return sinew_flush(window, trial->to, NULL);
}

static void expect_targets_pattern(const struct trial *trial, unsigned char *expected)
{
    write_pattern(trial, trial->to, 0, expected, trial->bytes);
}

static int post_put(struct trial *trial, sinew_request **request)
{
    return sinew_put(window, trial->to, 0, trial->send, trial->bytes, request);
}

static int post_get(struct trial *trial, sinew_request **request)
{
    return sinew_get(window, trial->to, 0, trial->recv, trial->bytes, request);
}

static int post_put_notify(struct trial *trial, sinew_request **request)
{
    return sinew_put_notify(window, trial->to, 0, trial->send, trial->bytes, TAG_DATA, request);
}

static int receive_notice(struct trial *trial, sinew_request **request)
{
    return sinew_recv(world, trial->from, TAG_DATA, NULL, 0, NULL, request);
}

/* ---- Blocks that are packed here, and have gaps as long as themselves at the target ---------- */

static void open_for_scattering(struct trial *trial)
{
    trial_allocate(trial, trial->bytes, 2 * trial->bytes);
    check(sinew_window_create(world, trial->recv, trial->recv_bytes, &window));
}

static void open_for_gathering(struct trial *trial)
{
    trial_allocate(trial, 2 * trial->bytes, trial->bytes);
    check(sinew_window_create(world, trial->send, trial->send_bytes, &window));
}

static sinew_strides strides_of(const struct trial *trial)
{
    size_t block = trial->bytes / BLOCKS;
    return (sinew_strides){BLOCKS, block, block, 2 * block};
}

static const sinew_piece *pieces_of(const struct trial *trial, unsigned char *local)
{
    static sinew_piece pieces[BLOCKS];
    size_t block = trial->bytes / BLOCKS;
    for (size_t i = 0; i < BLOCKS; i++)
        pieces[i] = (sinew_piece){local + i * block, 2 * i * block, block};
    return pieces;
}

static int post_put_strided(struct trial *trial, sinew_request **request)
{
    sinew_strides strides = strides_of(trial);
    return sinew_put_strided(window, trial->to, 0, trial->send, &strides, request);
}

static int post_get_strided(struct trial *trial, sinew_request **request)
{
    sinew_strides strides = strides_of(trial);
    return sinew_get_strided(window, trial->to, 0, trial->recv, &strides, request);
}

static int post_putv(struct trial *trial, sinew_request **request)
{
    return sinew_putv(window, trial->to, pieces_of(trial, trial->send), BLOCKS, request);
}

static int post_getv(struct trial *trial, sinew_request **request)
{
    return sinew_getv(window, trial->to, pieces_of(trial, trial->recv), BLOCKS, request);
}

static void expect_blocks(const struct trial *trial, int source, unsigned char *expected)
{
    size_t block = trial->bytes / BLOCKS;
    unsigned char *sent = allocate(trial->send_bytes, 1);
    write_pattern(trial, source, 0, sent, trial->send_bytes);
    for (size_t i = 0; i < BLOCKS; i++)
        memcpy(expected + i * trial->recv_bytes / BLOCKS, sent + i * trial->send_bytes / BLOCKS,
               block);
    free(sent);
}

static void expect_scattered(const struct trial *trial, unsigned char *expected)
{
    expect_blocks(trial, trial->from, expected);
}

static void expect_gathered(const struct trial *trial, unsigned char *expected)
{
    expect_blocks(trial, trial->to, expected);
}

/* ---- Atomics: `recv` has the word that others change, and then the one that this rank fetched  */

static const uint64_t untouched_word = UNTOUCHED * UINT64_C(0x0101010101010101);

static void open_word(struct trial *trial)
{
    trial_allocate(trial, sizeof(uint64_t), 2 * sizeof(uint64_t));
    check(sinew_window_create(world, trial->recv, sizeof(uint64_t), &window));
}

static void *fetched(const struct trial *trial)
{
    return trial->recv + sizeof(uint64_t);
}

static uint64_t first_word(int owner)
{
    return untouched_word + owner + 1;
}

static void fill_word(struct trial *trial)
{
    write_pattern(trial, rank, 0, trial->send, trial->bytes);
    memcpy(trial->recv, &(uint64_t){first_word(rank)}, sizeof(uint64_t));
}

static int post_add(struct trial *trial, sinew_request **request)
{
    return sinew_atomic(window, trial->to, 0, SINEW_UINT64, SINEW_SUM, trial->send, NULL, request);
}

static int post_fetch_add(struct trial *trial, sinew_request **request)
{
    return sinew_atomic(window, trial->to, 0, SINEW_UINT64, SINEW_SUM, trial->send, fetched(trial),
                        request);
}

static int post_swap(struct trial *trial, sinew_request **request)
{
    return sinew_atomic(window, trial->to, 0, SINEW_UINT64, SINEW_REPLACE, trial->send,
                        fetched(trial), request);
}

static int post_compare_swap(struct trial *trial, sinew_request **request)
{
    return sinew_compare_swap(window, trial->to, 0, SINEW_UINT64,
                              &(uint64_t){first_word(trial->to)}, trial->send, fetched(trial),
                              request);
}

static void expect_words(const struct trial *trial, bool adds, bool fetches, void *expected)
{
    uint64_t words[] = {0, fetches ? first_word(trial->to) : untouched_word};
    write_pattern(trial, trial->from, 0, words, sizeof *words);
    if (adds) words[0] += first_word(rank);
    memcpy(expected, words, sizeof words);
}

static void expect_added(const struct trial *trial, unsigned char *expected)
{
    expect_words(trial, true, false, expected);
}

static void expect_fetched_and_added(const struct trial *trial, unsigned char *expected)
{
    expect_words(trial, true, true, expected);
}

static void expect_swapped(const struct trial *trial, unsigned char *expected)
{
    expect_words(trial, false, true, expected);
}

/* ---- Grants ---------------------------------------------------------------------------------- */

static sinew_key given, taken;

static void trade_keys(struct trial *trial, void *data, uint32_t access)
{
    sinew_request *request = NULL;
    check(sinew_grant(world, trial->from, data, trial->bytes, access, &given));
    check(sinew_send(world, trial->from, TAG_CONTROL, &given, sizeof given, &request));
    check(sinew_recv(world, trial->to, TAG_CONTROL, &taken, sizeof taken, NULL, NULL));
    check(sinew_wait(&request, SINEW_FOREVER));
}

static void grant_writing(struct trial *trial)
{
    trial_allocate_alike(trial);
    trade_keys(trial, trial->recv, SINEW_WRITE);
}

static void grant_reading(struct trial *trial)
{
    trial_allocate_alike(trial);
    trade_keys(trial, trial->send, SINEW_READ);
}

static void revoke_grant(struct trial *trial)
{
    (void)trial;
    check(sinew_barrier(world, NULL));
    check(sinew_revoke(world, &given));
}

static int post_put_granted(struct trial *trial, sinew_request **request)
{
    return sinew_put_granted(world, &taken, 0, trial->send, trial->bytes, request);
}

static int post_get_granted(struct trial *trial, sinew_request **request)
{
    return sinew_get_granted(world, &taken, 0, trial->recv, trial->bytes, request);
}

#define SCATTERING                                                                                 \
    ONE_SIDED, .unit = BLOCKS, .open = open_for_scattering, .close = close_window,                 \
               .settle = flush, .expect = expect_scattered
#define GATHERING                                                                                  \
    ONE_SIDED, .unit = BLOCKS, .open = open_for_gathering, .close = close_window,                  \
               .expect = expect_gathered
#define ATOMIC                                                                                     \
    ONE_SIDED, .unit = sizeof(uint64_t), .has_one_size = true, .open = open_word,                  \
               .close = close_window, .fill = fill_word

const struct operation one_sided_operations[] = {
    {"put", ONE_SIDED, .open = open_for_writing, .close = close_window, .post = post_put,
     .settle = flush, .expect = expect_senders_pattern},
    {"get", ONE_SIDED, .open = open_for_reading, .close = close_window, .post = post_get,
     .expect = expect_targets_pattern},
    {"put_notify", TWO_SIDED, .open = open_for_writing, .close = close_window,
     .post = post_put_notify, .receive = receive_notice, .expect = expect_senders_pattern},
    {"put_strided", SCATTERING, .post = post_put_strided},
    {"get_strided", GATHERING, .post = post_get_strided},
    {"putv", SCATTERING, .post = post_putv},
    {"getv", GATHERING, .post = post_getv},
    {"add", ATOMIC, .post = post_add, .settle = flush, .expect = expect_added},
    {"fetch_add", ATOMIC, .post = post_fetch_add, .expect = expect_fetched_and_added},
    {"swap", ATOMIC, .post = post_swap, .expect = expect_swapped},
    {"compare_swap", ATOMIC, .post = post_compare_swap, .expect = expect_swapped},
    {"put_granted", ONE_SIDED, .open = grant_writing, .close = revoke_grant,
     .post = post_put_granted, .expect = expect_senders_pattern},
    {"get_granted", ONE_SIDED, .open = grant_reading, .close = revoke_grant,
     .post = post_get_granted, .expect = expect_targets_pattern},
    {0},
};
