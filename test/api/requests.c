/* Waiting for requests, and timeouts. */
#include "support/ranks.h"

static sinew_request *post_receive(uint64_t tag, void *data, size_t capacity)
{
    sinew_request *request = NULL;
    EXPECT_OK(sinew_recv(world, previous, tag, data, capacity, NULL, &request));
    EXPECT(request);
    return request;
}

/* To a receive that is posted already. */
static void send_number(uint64_t tag, int number)
{
    EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_send(world, next, tag, &number, sizeof number, NULL));
}

ON_RANKS(counts_null_requests_as_finished)
{
    sinew_request *requests[2] = {NULL, NULL};
    int results[2] = {1, 1};
    EXPECT_OK(sinew_wait(&requests[0], 0));
    EXPECT_OK(sinew_wait_all(requests, 2, results, SINEW_FOREVER));
    EXPECT(results[0] == SINEW_OK && results[1] == SINEW_OK);
    EXPECT_OK(sinew_wait_all(NULL, 0, NULL, SINEW_FOREVER));
}

ON_RANKS(keeps_a_request_alive_through_timeouts)
{
    int number = 0;
    sinew_request *request = post_receive(1, &number, sizeof number), *same = request;
    EXPECT_EQUAL(sinew_wait(&request, 0), SINEW_ERR_TIMEOUT);
    int64_t start = clock_now();
    EXPECT_EQUAL(sinew_wait(&request, 10), SINEW_ERR_TIMEOUT);
    EXPECT_EQUAL(sinew_wait_all(&request, 1, NULL, 10), SINEW_ERR_TIMEOUT);
    EXPECT_EQUAL(sinew_probe(world, previous, 2, &(sinew_status){0}, 10), SINEW_ERR_TIMEOUT);
    EXPECT_THAT(clock_now() - start >= 30 * MILLISECOND, "a timeout came early");
    EXPECT(request == same);
    send_number(1, 42);
    EXPECT_OK(sinew_wait(&request, INT32_MAX));
    EXPECT(!request && number == 42);
}

ON_RANKS(advances_by_testing_alone)
{
    static char out[300 * KIB], in[sizeof out];
    sinew_request *requests[2] = {NULL, NULL};
    pattern_fill(out, sizeof out, rank);
    EXPECT_OK(sinew_send(world, next, 1, out, sizeof out, &requests[0]));
    while (sinew_probe(world, previous, 1, &(sinew_status){0}, 0) == SINEW_ERR_TIMEOUT) continue;
    EXPECT_OK(sinew_recv(world, previous, 1, in, sizeof in, NULL, &requests[1]));
    while (sinew_wait(&requests[1], 0) == SINEW_ERR_TIMEOUT) continue;
    while (sinew_wait_all(requests, 2, NULL, 0) == SINEW_ERR_TIMEOUT) continue;
    EXPECT_PATTERN(in, sizeof in, previous);
}

ON_RANKS(reports_each_result_and_the_first_failure)
{
    int fits = 0, late = 0, results[3];
    char small = 0;
    sinew_request *requests[] = {post_receive(3, &late, sizeof late),
                                 post_receive(1, &fits, sizeof fits), post_receive(2, &small, 1)};
    send_number(1, 11);
    do EXPECT_EQUAL(sinew_wait_all(requests, 3, results, 1), SINEW_ERR_TIMEOUT);
    while (requests[1]);
    EXPECT(results[0] == SINEW_ERR_TIMEOUT && results[1] == SINEW_OK && fits == 11);

    send_number(2, 22);
    int result = SINEW_ERR_TIMEOUT;
    while (result == SINEW_ERR_TIMEOUT) result = sinew_wait_all(requests, 3, results, 1);
    EXPECT_ERROR(result, SINEW_ERR_TRUNCATED, "%zu", sizeof(int));
    EXPECT(results[0] == SINEW_ERR_TIMEOUT && results[2] == SINEW_ERR_TRUNCATED);
    EXPECT(requests[0] && !requests[2]);

    send_number(3, 33);
    EXPECT_OK(sinew_wait_all(requests, 3, results, SINEW_FOREVER));
    EXPECT(!requests[0] && results[0] == SINEW_OK && late == 33);
}

/* Rank 0 posts each collective before any other rank does, so none may block. */
ON_RANKS(returns_at_once_from_posting_collectives)
{
    if (ranks == 1) return;
    int sum = 1, root = rank;
    sinew_request *requests[3] = {NULL, NULL, NULL};
    if (rank > 0) EXPECT_OK(sinew_recv(world, 0, 1, NULL, 0, NULL, NULL));
    EXPECT_OK(sinew_barrier(world, &requests[0]));
    EXPECT_OK(
        sinew_allreduce(world, SINEW_IN_PLACE, &sum, 1, SINEW_INT32, SINEW_SUM, &requests[1]));
    EXPECT_OK(sinew_bcast(world, &root, sizeof root, 1, &requests[2]));
    if (rank == 0) EXPECT_EQUAL(sinew_wait(&requests[0], 2), SINEW_ERR_TIMEOUT);
    for (int to = 1; rank == 0 && to < ranks; to++)
        EXPECT_OK(sinew_send(world, to, 1, NULL, 0, NULL));

    /* They complete in the order posted. */
    EXPECT_OK(sinew_wait(&requests[2], SINEW_FOREVER));
    EXPECT_OK(sinew_wait_all(requests, 2, NULL, 0));
    EXPECT(sum == ranks && root == 1);
}
