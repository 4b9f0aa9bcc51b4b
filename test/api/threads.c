/* Threads share a communicator. */
#include "support/ranks.h"

#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 4, ROUNDS = 150 };

static pthread_t start(void *(*body)(void *argument), void *argument)
{
    pthread_t thread;
    EXPECT_OK(pthread_create(&thread, NULL, body, argument));
    return thread;
}

static void *pass_messages(void *argument)
{
    uint64_t tag = (uintptr_t)argument, random = tag;
    char *out = allocate(128 * KIB), *in = allocate(128 * KIB);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        size_t bytes = (size_t)1 << random_below(&random, 18);
        sinew_request *receive = NULL;
        pattern_fill(out, bytes, round * THREADS + tag);
        EXPECT_OK(sinew_recv(world, previous, tag, in, bytes, NULL, &receive));
        EXPECT_OK(sinew_send(world, next, tag, out, bytes, NULL));
        EXPECT_OK(sinew_wait(&receive, SINEW_FOREVER));
        EXPECT_PATTERN(in, bytes, round * THREADS + tag);
    }
    free(out);
    free(in);
    return NULL;
}

ON_RANKS(mixes_messages_and_collectives_of_many_threads)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) threads[i] = start(pass_messages, (void *)i);
    for (int round = 0; round < ROUNDS; round++) {
        int sum = round;
        EXPECT_OK(sinew_allreduce(world, SINEW_IN_PLACE, &sum, 1, SINEW_INT32, SINEW_SUM, NULL));
        EXPECT_EQUAL(sum, round * ranks);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void *wait_for(void *request)
{
    EXPECT_OK(sinew_wait(request, SINEW_FOREVER));
    return NULL;
}

/* Nothing comes from outside to end the sleep: another thread completes the request. */
ON_RANKS(wakes_threads_that_wait_for_this_rank)
{
    sinew_request *requests[THREADS];
    pthread_t threads[THREADS];
    int got[THREADS] = {0};
    for (int i = 0; i < THREADS; i++) {
        EXPECT_OK(sinew_recv(world, rank, i, &got[i], sizeof got[i], NULL, &requests[i]));
        threads[i] = start(wait_for, &requests[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        nanosleep(&(struct timespec){.tv_nsec = 5 * MILLISECOND}, NULL);
        EXPECT_OK(sinew_send(world, rank, i, &ranks, sizeof ranks, NULL));
        pthread_join(threads[i], NULL);
        EXPECT_EQUAL(got[i], ranks);
    }
}

static void *fail_otherwise(void *unused)
{
    EXPECT_ERROR(sinew_send(world, 2222, 0, NULL, 0, NULL), SINEW_ERR_ARGUMENT, "2222");
    return unused;
}

ON_RANKS(keeps_each_threads_last_error)
{
    EXPECT_EQUAL(sinew_send(world, 1111, 0, NULL, 0, NULL), SINEW_ERR_ARGUMENT);
    pthread_join(start(fail_otherwise, NULL), NULL);
    EXPECT_MENTION("1111");
}
