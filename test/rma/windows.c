#include "rma/fixture.h"

#define MOST (MIB + 5)

ON_WINDOWS(puts_and_gets_of_any_size, MOST + 2)
{
    static const size_t sizes[] = {0, 1, 8, 33, 4096, 4097, 70000, MOST};
    char *buffer = allocate(MOST + 1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t bytes = sizes[i];
        sinew_request *request = NULL;
        pattern_fill(buffer, bytes, i + rank);
        EXPECT_OK(sinew_put(window, next, 1, buffer, bytes, i % 2 ? &request : NULL));
        EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
        memset(buffer, 0, bytes);
        EXPECT_OK(sinew_flush(window, i % 3 ? next : SINEW_ALL_RANKS, NULL));
        MEET();
        EXPECT_PATTERN(data + 1, bytes, i + previous);
        EXPECT(!data[0] && !data[bytes + 1]);
        EXPECT_OK(sinew_get(window, next, 1, buffer, bytes, i % 2 ? NULL : &request));
        EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
        EXPECT_PATTERN(buffer, bytes, i + rank);
        EXPECT(!buffer[bytes]);
        MEET();
    }
    free(buffer);
}

enum { WORDS = 600 };

ON_WINDOWS(a_flush_covers_what_is_still_queued, sizeof(uint64_t) * WORDS * ranks)
{
    size_t count = (size_t)WORDS * ranks;
    uint64_t *words = allocate(count * sizeof *words);
    sinew_request **requests = allocate(count * sizeof(sinew_request *));
    for (size_t i = 0; i < count; i++) {
        words[i] = 1 + (size_t)rank * WORDS + i / ranks;
        EXPECT_OK(sinew_put(window, i % ranks, (words[i] - 1) * 8, &words[i], 8, &requests[i]));
    }
    sinew_request *first = NULL;
    EXPECT_OK(sinew_flush(window, SINEW_ALL_RANKS, &first));
    EXPECT_OK(sinew_flush(window, SINEW_ALL_RANKS, NULL));
    MEET();
    for (size_t i = 0; i < count; i++) EXPECT_EQUAL(((uint64_t *)data)[i], i + 1);
    EXPECT_OK(sinew_wait(&first, SINEW_FOREVER));
    EXPECT_OK(sinew_wait_all(requests, count, NULL, SINEW_FOREVER));

    for (size_t i = 0; i < count; i++)
        EXPECT_OK(sinew_get(window, next, i * 8, &words[i], 8, &requests[i]));
    EXPECT_OK(sinew_wait_all(requests, count, NULL, SINEW_FOREVER));
    EXPECT(memcmp(words, data, count * 8) == 0);
    free(words);
    free(requests);
}

ON_WINDOWS(a_notification_follows_its_data, MOST)
{
    char *buffer = allocate(MOST);
    for (size_t bytes = MOST + 1, tag = 1; bytes; tag++) {
        bytes /= 4;
        pattern_fill(buffer, bytes, tag + rank);
        sinew_request *request = NULL;
        EXPECT_OK(sinew_put_notify(window, next, 0, buffer, bytes, tag, tag % 2 ? &request : NULL));
        sinew_status status;
        EXPECT_OK(sinew_recv(world, SINEW_ANY_RANK, SINEW_ANY_TAG, NULL, 0, &status, NULL));
        EXPECT_PATTERN(data, bytes, tag + previous);
        EXPECT(status.source == previous && status.tag == tag);
        EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
        MEET();
    }
    free(buffer);
}

ON_WINDOWS(strides_and_pieces_touch_only_their_blocks, MIB)
{
    static const sinew_strides shapes[] = {{300, 8, 8, 24}, {20, 5000, 6000, 5001}, {0, 9, 9, 9}};
    char *out = pattern_new(MIB, rank), *theirs = pattern_new(MIB, previous);
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const sinew_strides *shape = &shapes[i / 2];
        char *in = allocate(MIB), *there = allocate(MIB), *back = allocate(MIB);
        sinew_piece pieces[300];
        for (size_t b = 0; b < shape->count; b++) {
            size_t local = b * shape->local_stride, remote = 7 + b * shape->remote_stride;
            pieces[shape->count - 1 - b] = (sinew_piece){out + local, remote, shape->bytes};
            memcpy(there + remote, theirs + local, shape->bytes);
            memcpy(back + local, out + local, shape->bytes);
        }
        EXPECT_OK(i % 2 ? sinew_putv(window, next, pieces, shape->count, NULL)
                        : sinew_put_strided(window, next, 7, out, shape, NULL));
        EXPECT_OK(sinew_flush(window, next, NULL));
        MEET();
        EXPECT(memcmp(data, there, MIB) == 0);

        sinew_request *request = NULL;
        for (size_t b = 0; b < shape->count; b++)
            pieces[b].data = in + ((char *)pieces[b].data - out);
        EXPECT_OK(i % 2 ? sinew_getv(window, next, pieces, shape->count, &request)
                        : sinew_get_strided(window, next, 7, in, shape, &request));
        memset(pieces, 0, sizeof pieces);
        EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
        EXPECT(memcmp(in, back, MIB) == 0);
        MEET();
        memset(data, 0, MIB);
        MEET();
        free(in), free(there), free(back);
    }
    free(out), free(theirs);
}

ON_RANKS(sizes_may_differ_and_freeing_flushes)
{
    int *data = rank ? NULL : allocate(ranks * sizeof *data);
    sinew_window *window = NULL;
    EXPECT_OK(sinew_window_create(world, data, rank ? 0 : ranks * sizeof *data, &window));
    EXPECT_OK(sinew_put(window, 0, rank * sizeof rank, &next, sizeof next, NULL));
    EXPECT_OK(sinew_put(window, ranks - 1, 0, NULL, 0, NULL));
    EXPECT_OK(sinew_window_free(window));
    for (int i = 0; data && i < ranks; i++) EXPECT_EQUAL(data[i], (i + 1) % ranks);
    free(data);
}

ON_RANKS(one_rank_s_failure_fails_the_window_everywhere)
{
    void *data = NULL;
    sinew_window *window = NULL;
    EXPECT_ERROR(sinew_window_alloc(world, rank ? 8 : SIZE_MAX, &data, &window), SINEW_ERR_MEMORY,
                 "%s", rank ? "rank 0" : "the machine has");
    EXPECT(!data && !window);
}

ON_WINDOWS(refuses_what_lies_outside, 64)
{
    char buffer[64] = "not zero";
    EXPECT_ERROR(sinew_put(window, next, 60, buffer, 5, NULL), SINEW_ERR_ARGUMENT, "offset 60");
    EXPECT_ERROR(sinew_get(window, next, SIZE_MAX, buffer, 2, NULL), SINEW_ERR_ARGUMENT, "fit");
    EXPECT_ERROR(sinew_put(window, ranks, 0, buffer, 1, NULL), SINEW_ERR_ARGUMENT, "rank %d",
                 ranks);
    EXPECT_ERROR(sinew_put(window, next, 0, NULL, 1, NULL), SINEW_ERR_ARGUMENT, "NULL");
    EXPECT_ERROR(sinew_get(NULL, next, 0, buffer, 1, NULL), SINEW_ERR_ARGUMENT, "window");
    EXPECT_ERROR(sinew_flush(window, -2, NULL), SINEW_ERR_ARGUMENT, "rank -2");
    EXPECT_ERROR(sinew_put_notify(window, next, 0, buffer, 1, SINEW_ANY_TAG, NULL),
                 SINEW_ERR_ARGUMENT, "tag");
    EXPECT_ERROR(sinew_put_strided(window, next, 0, buffer, &(sinew_strides){3, 1, 1, 32}, NULL),
                 SINEW_ERR_ARGUMENT, "fit");
    EXPECT_ERROR(sinew_put_strided(window, next, 0, buffer,
                                   &(sinew_strides){3, 1, 1, SIZE_MAX / 2 + 1}, NULL),
                 SINEW_ERR_ARGUMENT, "strides");
    sinew_piece pieces[] = {{buffer, 0, 8}, {buffer, 64, 1}};
    EXPECT_ERROR(sinew_putv(window, next, pieces, 2, NULL), SINEW_ERR_ARGUMENT, "offset 64");
    EXPECT_OK(sinew_flush(window, next, NULL));
    MEET();
    EXPECT(is_zero(data, 64));
}
