/* Puts into remote streams. */
#include "stream/fixture.h"

ON_RANKS(a_tag_chooses_the_stream_and_a_stalled_one_blocks_no_other)
{
    sinew_stream *stalled = stream_new(SMALL), *flowing = stream_new(SMALL);
    sinew_request *requests[5];
    void *large = pattern_new(MIB, 1), *shared = NULL;
    EXPECT_OK(sinew_alloc(world, MIB, &shared));
    pattern_fill(shared, MIB, 2);
    EXPECT_OK(sinew_stream_listen(world, previous, 1, stalled));
    EXPECT_OK(sinew_stream_listen(world, previous, 2, flowing));
    EXPECT_OK(sinew_stream_end(stalled));
    EXPECT_OK(sinew_stream_end(flowing));
    EXPECT_OK(sinew_barrier(world, NULL));

    EXPECT_OK(sinew_stream_put(world, next, 1, large, MIB, &requests[0]));
    EXPECT_OK(sinew_stream_put_end(world, next, 1, &requests[1]));
    EXPECT_OK(sinew_stream_put(world, next, 2, shared, MIB, &requests[2]));
    EXPECT_OK(sinew_stream_put(world, next, 2, NULL, 0, &requests[3]));
    EXPECT_OK(sinew_stream_put_end(world, next, 2, &requests[4]));
    expect_message(flowing, previous, 2, MIB, 2);
    expect_message(flowing, previous, 2, 0, 0);
    expect_end(flowing);
    EXPECT_OK(sinew_wait_all(requests + 2, 3, NULL, SINEW_FOREVER));
    EXPECT_EQUAL(sinew_wait(&requests[0], 0), SINEW_ERR_TIMEOUT);
    EXPECT_OK(sinew_barrier(world, NULL));
    expect_message(stalled, previous, 1, MIB, 1);
    expect_end(stalled);
    EXPECT_OK(sinew_wait_all(requests, 2, NULL, SINEW_FOREVER));
    free(large);
    EXPECT_OK(sinew_free(world, shared));
    EXPECT_OK(sinew_stream_free(stalled));
    EXPECT_OK(sinew_stream_free(flowing));
}

ON_RANKS(a_wildcard_takes_all_ranks_and_tags_in_their_order)
{
    enum { TAGS = 3, PUTS = 900 };
    static sinew_request *requests[PUTS + TAGS];
    static uint64_t numbers[PUTS];
    sinew_stream *stream = stream_new(SMALL);
    if (rank == 0) EXPECT_OK(sinew_stream_listen(world, SINEW_ANY_RANK, SINEW_ANY_TAG, stream));
    EXPECT_OK(sinew_barrier(world, NULL));
    for (int i = 0; i < PUTS; i++) {
        numbers[i] = i / TAGS;
        EXPECT_OK(sinew_stream_put(world, 0, i % TAGS, &numbers[i], 8, &requests[i]));
    }
    for (int tag = 0; tag < TAGS; tag++)
        EXPECT_OK(sinew_stream_put_end(world, 0, tag, &requests[PUTS + tag]));
    uint64_t(*counts)[TAGS] = allocate(ranks * sizeof *counts);
    for (int i = 0; rank == 0 && i < ranks * PUTS; i++) {
        sinew_span span;
        EXPECT_OK(sinew_stream_peek(stream, SIZE_MAX, &span, SINEW_FOREVER));
        EXPECT(span.bytes == 8 && span.is_last && span.tag < TAGS);
        EXPECT_EQUAL(*(uint64_t *)span.data, counts[span.source][span.tag]++);
        EXPECT_OK(sinew_stream_release(stream, 8));
    }
    EXPECT_OK(sinew_stream_end(stream));
    expect_end(stream);
    EXPECT_OK(sinew_wait_all(requests, COUNT_OF(requests), NULL, SINEW_FOREVER));
    free(counts);
    EXPECT_OK(sinew_stream_free(stream));
}

ON_RANKS(a_put_needs_a_listener_and_whole_items)
{
    sinew_stream *stream = NULL;
    uint64_t item = 0;
    pattern_fill(&item, sizeof item, 5);
    EXPECT_ERROR(sinew_stream_put(world, next, 44, &item, 8, NULL), SINEW_ERR_ARGUMENT,
                 "no stream listens for tag 44");
    EXPECT_ERROR(sinew_stream_put_end(world, next, 44, NULL), SINEW_ERR_ARGUMENT, "tag 44");
    EXPECT_ERROR(sinew_stream_put(world, ranks, 44, &item, 8, NULL), SINEW_ERR_ARGUMENT, "rank");
    EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_stream_create(world, SINEW_UINT64, SMALL, &stream));
    EXPECT_OK(sinew_stream_listen(world, previous, 44, stream));
    EXPECT_OK(sinew_barrier(world, NULL));
    for (int i = 0; i < 2; i++) {
        EXPECT_ERROR(sinew_stream_put(world, next, 44, &item, 7, NULL), SINEW_ERR_MISMATCH,
                     "8-byte");
        EXPECT_OK(sinew_stream_put(world, next, 44, &item, 8, NULL));
        expect_message(stream, previous, 44, 8, 5);
    }
    EXPECT_OK(sinew_stream_free(stream));
    int result = SINEW_OK;
    while (result == SINEW_OK) result = sinew_stream_put(world, next, 44, &item, 8, NULL);
    EXPECT_ERROR(result, SINEW_ERR_PEER, "on rank %d", next);
    EXPECT_EQUAL(sinew_stream_put_end(world, next, 44, NULL), SINEW_ERR_PEER);
}

ON_RANKS(puts_that_were_lost_fail_the_rest_until_their_end)
{
    sinew_stream *first = stream_new(SMALL), *second = stream_new(SMALL);
    EXPECT_OK(sinew_stream_listen(world, rank, 45, first));
    EXPECT_OK(sinew_stream_listen(world, rank, 45, second));
    EXPECT_OK(sinew_stream_put(world, rank, 45, "lost", 4, NULL));
    EXPECT_OK(sinew_stream_free(first));
    EXPECT_EQUAL(sinew_stream_peek(second, 1, &(sinew_span){0}, 0), SINEW_ERR_TIMEOUT);
    EXPECT_ERROR(sinew_stream_put(world, rank, 45, "more", 4, NULL), SINEW_ERR_PEER, "was freed");
    EXPECT_ERROR(sinew_stream_put_end(world, rank, 45, NULL), SINEW_ERR_PEER, "was freed");
    EXPECT_OK(sinew_stream_put(world, rank, 45, NULL, 0, NULL));
    EXPECT_OK(sinew_stream_put_end(world, rank, 45, NULL));
    expect_message(second, rank, 45, 0, 0);
    EXPECT_OK(sinew_stream_free(second));
}
