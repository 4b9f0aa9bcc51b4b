/* Six ranks, of which some die. */
#include "fail/lives.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define EXPECT_LOSS(call, victim) EXPECT_ERROR(call, SINEW_ERR_PEER, "rank %d was lost", victim)

/* The survivors must be the ranks that are not among `victims`, in their order. */
static sinew_comm *shrink_without(sinew_comm *comm, unsigned victims)
{
    sinew_comm *rest = NULL;
    int members[8];
    EXPECT_OK(sinew_comm_shrink(comm, &rest));
    EXPECT_EQUAL(sinew_size(rest), ranks - __builtin_popcount(victims));
    EXPECT_OK(sinew_allgather(rest, &rank, members, sizeof rank, NULL));
    for (int old = 0, place = 0; old < ranks; old++)
        if (!(victims >> old & 1)) EXPECT_EQUAL(members[place++], old);
    return rest;
}

/* Over a network, no rank has a connection to it. */
ON_LIVES(tells_those_that_never_talked_to_the_dead, 1 << 3)
{
    if (rank == 3) raise(SIGKILL);
    sinew_inbox inbox = {0};
    EXPECT_LOSS(sinew_recv(world, SINEW_ANY_RANK, 0, NULL, 0, NULL, NULL), 3);
    EXPECT_LOSS(sinew_check_rank(world, 3), 3);
    EXPECT_OK(sinew_check_rank(world, 0));
    EXPECT_LOSS(sinew_exchange_sparse(world, 0, NULL, NULL, NULL, NULL, &inbox, NULL), 3);
    EXPECT_LOSS(sinew_barrier(world, NULL), 3);
    sinew_inbox_free(&inbox);
    shrink_without(world, 1 << 3);
}

ON_LIVES(tells_a_rank_that_only_asks, 1 << 1)
{
    kill_rank(1);
    while (sinew_check_rank(world, 1) == SINEW_OK) usleep(1000);
    EXPECT_MENTION("rank 1 was lost");
}

ON_LIVES(ends_a_sparse_exchange_that_was_under_way, 1 << 4)
{
    report_to(4);
    if (rank == 4) usleep(20000), raise(SIGKILL);
    sinew_inbox inbox = {0};
    size_t bytes = MIB;
    char *data = allocate(bytes);
    int to = rank ^ 1;
    EXPECT_LOSS(sinew_exchange_sparse(world, 1, &to, data, &bytes, NULL, &inbox, NULL), 4);
    sinew_inbox_free(&inbox);
    free(data);
}

/* All that could pass the news on are out of the library. */
ON_LIVES(tells_a_rank_while_all_others_compute, 1 << 3)
{
    pid_t sleepers[6];
    EXPECT(ranks == COUNT_OF(sleepers));
    for (int r = 0; r < (int)COUNT_OF(sleepers); r++) sleepers[r] = prepare_absence(r);
    kill_rank(3);
    if (rank != 0) {
        stay_away();
        return;
    }
    EXPECT_LOSS(sinew_allreduce(world, SINEW_IN_PLACE, &(int){0}, 1, SINEW_INT32, SINEW_SUM, NULL),
                3);
    for (int r = 1; r < (int)COUNT_OF(sleepers); r++)
        if (r != 3) call_back(sleepers[r]);
}

ON_LIVES(spares_what_does_not_need_the_dead, 1 << 5)
{
    sinew_comm *half = NULL;
    EXPECT_OK(sinew_comm_split(world, rank / 3, 0, &half));
    kill_rank(5);
    EXPECT_LOSS(sinew_recv(world, 5, 0, NULL, 0, NULL, NULL), 5);
    if (rank >= 3) EXPECT_LOSS(sinew_barrier(half, NULL), 5);
    if (rank < 3) EXPECT_OK(sinew_barrier(half, NULL));
    if (rank == 1) EXPECT_OK(sinew_send(half, 0, 0, NULL, 0, NULL));
    if (rank == 0) EXPECT_OK(sinew_recv(half, SINEW_ANY_RANK, 0, NULL, 0, NULL, NULL));
    if (rank == 4) EXPECT_OK(sinew_send(world, 0, 0, NULL, 0, NULL));
    if (rank == 0) EXPECT_OK(sinew_recv(world, 4, 0, NULL, 0, NULL, NULL));
}

ON_LIVES(fails_what_reaches_into_the_window_of_the_dead, 1 << 2)
{
    sinew_window *window = NULL;
    int64_t word = 0;
    EXPECT_OK(sinew_window_alloc(world, sizeof word, &(void *){NULL}, &window));
    kill_rank(2);
    while (sinew_get(window, 2, 0, &word, sizeof word, NULL) == SINEW_OK) usleep(1000);
    EXPECT_LOSS(sinew_get(window, 2, 0, &word, sizeof word, NULL), 2);
    EXPECT_LOSS(sinew_atomic(window, 2, 0, SINEW_INT64, SINEW_SUM, &word, &word, NULL), 2);
    EXPECT_LOSS(sinew_window_free(window), 2);
}

/* Rank 0 would lead the census, and after it rank 1. */
ON_LIVES(shrinks_while_its_leaders_die, 1 << 0 | 1 << 1 | 1 << 5)
{
    kill_rank(5);
    if (rank < 2) usleep(20000 * (rank + 1)), raise(SIGKILL);
    sinew_comm *rest = shrink_without(world, 1 << 0 | 1 << 1 | 1 << 5);
    EXPECT_OK(sinew_comm_free(shrink_without(rest, 1 << 0 | 1 << 1 | 1 << 5)));
}

ON_LIVES(gives_the_same_members_though_some_finalize_at_once, 1 << 0)
{
    kill_rank(0);
    sinew_comm *rest = NULL;
    EXPECT_OK(sinew_comm_shrink(world, &rest));
    EXPECT_EQUAL(sinew_size(rest), ranks - 1);
}

/* Rank 0 serves both, and rank 1 dies in the middle of its transfer. */
ON_LIVES(serves_others_after_a_sender_dies_midway, 1 << 1)
{
    enum { BYTES = 32 * MIB };
    if (rank > 2) return;
    char *data = pattern_new(rank ? BYTES : 2 * BYTES, rank);
    sinew_request *requests[2];
    int results[2] = {0};
    if (rank > 0) {
        EXPECT_OK(sinew_send(world, 0, 0, data, BYTES, &requests[0]));
        EXPECT_OK(sinew_recv(world, 0, 0, NULL, 0, NULL, NULL));
        if (rank == 1) raise(SIGKILL);
        EXPECT_OK(sinew_wait(&requests[0], SINEW_FOREVER));
    }
    for (int i = 0; rank == 0 && i < 2; i++) {
        EXPECT_OK(sinew_probe(world, i + 1, 0, NULL, SINEW_FOREVER));
        EXPECT_OK(sinew_send(world, i + 1, 0, NULL, 0, NULL));
        results[i] =
            sinew_recv(world, i + 1, 0, data + (size_t)i * BYTES, BYTES, NULL, &requests[i]);
    }
    if (rank == 0) {
        EXPECT_OK(results[1]);
        int result = results[0] ?: sinew_wait(&requests[0], SINEW_FOREVER);
        if (result == SINEW_OK) EXPECT_PATTERN(data, BYTES, 1);
        if (result != SINEW_OK) EXPECT_LOSS(result, 1);
        EXPECT_OK(sinew_wait(&requests[1], SINEW_FOREVER));
        EXPECT_PATTERN(data + BYTES, BYTES, 2);
    }
    free(data);
}
