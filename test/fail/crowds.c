/* Too many messages, and too many ranks. */
#include "support/ranks.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
enum { MESSAGES = 500000, IS_MEMORY_PLAIN = false };
#else
enum { MESSAGES = 10000000, IS_MEMORY_PLAIN = true };
#endif

static void *flood(void *unused)
{
    for (uint64_t i = 0; i < MESSAGES; i++) EXPECT_OK(sinew_send(world, 0, i, &i, sizeof i, NULL));
    return unused;
}

/* Its search for a tag that never comes also puts every waiting message in the index. */
static void await_full_budget(void)
{
    sinew_request *request = NULL;
    EXPECT_OK(sinew_recv(world, 1, MESSAGES, NULL, 0, NULL, &request));
    do EXPECT_EQUAL(sinew_wait(&request, 10), SINEW_ERR_TIMEOUT);
    while (!strstr(sinew_last_error(), "SINEW_RECEIVE_BUDGET"));
    EXPECT_EQUAL(sinew_probe(world, SINEW_ANY_RANK, MESSAGES, NULL, 0), SINEW_ERR_TIMEOUT);
    EXPECT_OK(sinew_cancel(request));
    EXPECT_EQUAL(sinew_wait(&request, 0), SINEW_ERR_CANCELLED);
}

ON_RANKS(bounds_memory_under_ten_million_messages)
{
    pthread_t thread = 0;
    if (rank == 1) EXPECT_OK(pthread_create(&thread, NULL, flood, NULL));
    if (rank == 0) await_full_budget();

    char *block = pattern_new(MIB, rank);
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 2) EXPECT_OK(sinew_send(world, 0, 0, block, MIB, NULL));
    if (rank == 0) EXPECT_OK(sinew_recv(world, 2, 0, block, MIB, NULL, NULL));
    if (rank == 0) EXPECT_PATTERN(block, MIB, 2);
    EXPECT_OK(sinew_bcast(world, block, MIB, 1, NULL));
    EXPECT_PATTERN(block, MIB, 1);
    free(block);

    for (uint64_t i = 0, got = 0; rank == 0 && i < MESSAGES; i++) {
        sinew_status status;
        EXPECT_OK(sinew_recv(world, 1, SINEW_ANY_TAG, &got, sizeof got, &status, NULL));
        EXPECT(got == i && status.tag == i);
    }
    if (rank == 1) EXPECT_OK(pthread_join(thread, NULL));
    if (rank != 0) return;
    size_t peak = memory_in_use("VmHWM");
    printf("after %d messages, the receiver's peak is %zu MiB\n", MESSAGES, peak / MIB);
    EXPECT(!IS_MEMORY_PLAIN || peak < 64 * MIB);
}

/* Ranks that spun through their time slices would need minutes, and count as hung. */
ON_RANKS(shares_one_core_without_spinning)
{
    crowd_onto_one_core();
    for (int round = 0; round < 3000; round++) {
        int sum = round;
        EXPECT_OK(sinew_allreduce(world, SINEW_IN_PLACE, &sum, 1, SINEW_INT32, SINEW_SUM, NULL));
        EXPECT_EQUAL(sum, round * ranks);
    }
}
