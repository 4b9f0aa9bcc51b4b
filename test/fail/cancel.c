/* A cancelled message is either wholly delivered or never matched. */
#include "support/ranks.h"

#include <stdlib.h>

ON_RANKS(cancels_a_receive_and_leaves_its_message_to_the_next)
{
    int first = -1, second = -1;
    sinew_request *requests[2];
    EXPECT_OK(sinew_recv(world, previous, 1, &first, sizeof first, NULL, &requests[0]));
    EXPECT_OK(sinew_recv(world, SINEW_ANY_RANK, 1, &second, sizeof second, NULL, &requests[1]));
    EXPECT_OK(sinew_cancel(requests[0]));
    EXPECT_OK(sinew_cancel(requests[0]));
    EXPECT_OK(sinew_cancel(NULL));
    EXPECT_ERROR(sinew_wait(&requests[0], 0), SINEW_ERR_CANCELLED, "cancelled");
    EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_send(world, next, 1, &rank, sizeof rank, NULL));
    EXPECT_OK(sinew_wait(&requests[1], SINEW_FOREVER));
    EXPECT_EQUAL(first, -1);
    EXPECT_EQUAL(second, previous);
}

ON_RANKS(retracts_one_of_several_offers_with_one_tag)
{
    char *data[3];
    sinew_request *sends[3];
    for (int i = 0; i < 3; i++) {
        data[i] = pattern_new(MIB, i);
        EXPECT_OK(sinew_send(world, next, 1, data[i], MIB, &sends[i]));
    }
    EXPECT_OK(sinew_probe(world, previous, 1, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_cancel(sends[1]));
    EXPECT_ERROR(sinew_wait(&sends[1], SINEW_FOREVER), SINEW_ERR_CANCELLED, "cancelled");
    EXPECT_OK(sinew_barrier(world, NULL));
    for (int i = 0; i < 3; i += 2) {
        EXPECT_OK(sinew_recv(world, previous, 1, data[1], MIB, NULL, NULL));
        EXPECT_PATTERN(data[1], MIB, i);
    }
    EXPECT_OK(sinew_wait_all(sends, 3, NULL, SINEW_FOREVER));
    for (int i = 0; i < 3; i++) free(data[i]);
}

ON_RANKS(lets_a_collective_finish)
{
    sinew_request *request = NULL;
    EXPECT_OK(sinew_barrier(world, &request));
    EXPECT_OK(sinew_cancel(request));
    EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
}

enum { COUNT = 400, LARGEST = 200000, LAST = COUNT };

static size_t size_of(uint64_t tag)
{
    return (size_t[]){0, 20, 3000, LARGEST}[tag * tag / 7 % 4];
}

/* Takes messages until the last, cancelling each receive once. */
static void receive_while_cancelling(sinew_comm *comm, char *arrived)
{
    char *data = allocate(LARGEST);
    for (sinew_status status = {0}; status.tag != LAST;) {
        sinew_request *request = NULL;
        EXPECT_OK(sinew_recv(comm, 0, SINEW_ANY_TAG, data, LARGEST, &status, &request));
        EXPECT_OK(sinew_cancel(request));
        int result = sinew_wait(&request, SINEW_FOREVER);
        if (result == SINEW_ERR_CANCELLED)
            result = sinew_recv(comm, 0, SINEW_ANY_TAG, data, LARGEST, &status, NULL);
        EXPECT_OK(result);
        if (status.tag == LAST) break;
        EXPECT_EQUAL(status.bytes, size_of(status.tag));
        EXPECT_PATTERN(data, status.bytes, 7);
        arrived[status.tag]++;
    }
    free(data);
}

/* The budget is so small that sends are cancelled in the backlog too. */
ON_RANKS(agrees_with_the_receiver_on_what_was_cancelled)
{
    sinew_comm *comm = world_open("receive_budget=256K");
    char *data = pattern_new(LARGEST, 7);
    sinew_request *sends[COUNT] = {0};
    int results[COUNT];
    char arrived[COUNT] = {0};
    for (int i = 0; rank == 0 && i < COUNT; i++)
        EXPECT_OK(sinew_send(comm, 1, i, data, size_of(i), &sends[i]));
    for (int i = COUNT / 2; i < COUNT; i += 2) EXPECT_OK(sinew_cancel(sends[i]));
    EXPECT_OK(sinew_barrier(comm, NULL));
    if (rank == 1) receive_while_cancelling(comm, arrived);
    for (int i = 0; rank == 0 && i < COUNT; i += 3) {
        EXPECT_OK(sinew_cancel(sends[i]));
        sinew_probe(comm, 1, 0, NULL, 0);
    }
    sinew_wait_all(sends, COUNT, results, SINEW_FOREVER);
    if (rank == 0) EXPECT_OK(sinew_send(comm, 1, LAST, NULL, 0, NULL));
    EXPECT_OK(sinew_bcast(comm, arrived, COUNT, 1, NULL));
    for (int i = 0; rank == 0 && i < COUNT; i++) {
        EXPECT_EQUAL(results[i], arrived[i] ? SINEW_OK : SINEW_ERR_CANCELLED);
        EXPECT(arrived[i] <= (i < COUNT / 2 || i % 2));
    }
    EXPECT_OK(sinew_finalize(comm));
    free(data);
}
