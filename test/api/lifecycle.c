/* Opening and finalizing contexts, on three ranks. */
#include "support/holdings.h"
#include "support/ranks.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static void use_and_finalize(sinew_comm *comm)
{
    static char data[3][100 * KIB];
    EXPECT_OK(sinew_allgather(comm, SINEW_IN_PLACE, data, sizeof data[0], NULL));
    EXPECT_OK(sinew_finalize(comm));
}

static void expect_handlers(const struct sigaction *before)
{
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction now = {0};
        sigaction(signal, NULL, &now);
        EXPECT_THAT(now.sa_handler == before[signal].sa_handler, "signal %d has a new handler",
                    signal);
    }
}

/* First, since the first context is the one that loads the modules. */
ON_RANKS(leaves_signal_handlers_alone)
{
    struct sigaction before[NSIG] = {0};
    for (int signal = 1; signal < NSIG; signal++) sigaction(signal, NULL, &before[signal]);
    sinew_comm *comm = world_open(NULL);
    expect_handlers(before);
    use_and_finalize(comm);
    expect_handlers(before);
}

ON_RANKS(loads_no_fabric_on_one_host)
{
    if (!job_uses_network()) EXPECT_EQUAL(count_mappings("libsinew-"), 0);
}

static void open_and_finalize(int rounds)
{
    for (int round = 0; round < rounds; round++) {
        sinew_comm *comm = world_open(NULL);
        sinew_request *request = NULL;
        if (round % 7 == rank) nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        if (round % 3 == 0) EXPECT_OK(sinew_barrier(comm, &request));
        EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
        if (round % 2)
            use_and_finalize(comm);
        else
            EXPECT_OK(sinew_finalize(comm));
    }
}

ON_RANKS(leaks_nothing_over_many_contexts)
{
    const char *cycles = getenv("TEST_CYCLES") ?: job_uses_network() ? "6" : "200";
    open_and_finalize(job_uses_network() ? 4 : 30);
    struct holdings before = holdings_now();
    open_and_finalize((int)strtol(cycles, NULL, 10));
    holdings_expect(before);
}

ON_RANKS(keeps_contexts_apart)
{
    sinew_comm *comms[] = {world_open(NULL), world_open(NULL)};
    sinew_request *sends[2];
    const int numbers[] = {10, 11};
    for (int i = 0; i < 2; i++)
        EXPECT_OK(sinew_send(comms[i], next, 0, &numbers[i], sizeof(int), &sends[i]));
    for (int i = 1; i >= 0; i--) {
        int got = 0;
        EXPECT_OK(
            sinew_recv(comms[i], SINEW_ANY_RANK, SINEW_ANY_TAG, &got, sizeof got, NULL, NULL));
        EXPECT_EQUAL(got, numbers[i]);
        EXPECT_OK(sinew_wait(&sends[i], SINEW_FOREVER));
        use_and_finalize(comms[i]);
    }
}

/* Rank 0 waits for none of its sends, and they are more than the receivers' budgets. */
ON_RANKS(delivers_what_was_sent_before_finalize)
{
    enum { COUNT = 3000 };
    sinew_comm *comm = world_open("receive_budget=1M");
    char *data = pattern_new(MIB, rank);
    if (rank > 0) nanosleep(&(struct timespec){.tv_nsec = 20 * MILLISECOND}, NULL);
    for (int i = 0; i < COUNT; i++) {
        size_t bytes = i % 1000 == 999 ? MIB : 1000;
        sinew_request *abandoned = NULL;
        for (int to = 1; rank == 0 && to < ranks; to++)
            EXPECT_OK(sinew_send(comm, to, i, data, bytes, &abandoned));
        if (rank == 0) continue;
        memset(data, 0, bytes);
        EXPECT_OK(sinew_recv(comm, 0, i, data, bytes, NULL, NULL));
        EXPECT_PATTERN(data, bytes, 0);
    }
    EXPECT_OK(sinew_finalize(comm));
    free(data);
}

ON_RANKS(drops_what_was_not_received)
{
    sinew_comm *comm = world_open("receive_budget=1M");
    char *data = allocate(MIB), unused = 0;
    void *allocated = NULL;
    sinew_request *abandoned = NULL;
    EXPECT_OK(sinew_recv(comm, SINEW_ANY_RANK, 1, &unused, 1, NULL, &abandoned));
    EXPECT_OK(sinew_recv_alloc(comm, previous, 1, &allocated, NULL, &abandoned));
    for (int i = 0; i < 3000; i++)
        EXPECT_OK(sinew_send(comm, i % 2 ? next : rank, 0, data, i % 999 ? 1000 : MIB, &abandoned));
    EXPECT_OK(sinew_barrier(comm, NULL));
    EXPECT_OK(sinew_finalize(comm));
    EXPECT(!allocated);
    free(data);
}

/* Rank 1 has heard from rank 2, and rank 0 has not. */
ON_RANKS(names_a_rank_that_has_finalized)
{
    sinew_comm *comm = world_open(NULL);
    static char data[MIB];
    if (rank == 2) {
        EXPECT_OK(sinew_send(comm, 1, 0, data, 1, NULL));
    } else {
        if (rank == 1) EXPECT_OK(sinew_recv(comm, 2, 0, data, 1, NULL, NULL));
        EXPECT_ERROR(sinew_recv(comm, 2, 0, data, 1, NULL, NULL), SINEW_ERR_PEER, "rank 2");
        EXPECT_ERROR(sinew_probe(comm, 2, 0, &(sinew_status){0}, SINEW_FOREVER), SINEW_ERR_PEER,
                     "rank 2");
        EXPECT_ERROR(sinew_send(comm, 2, 0, data, sizeof data, NULL), SINEW_ERR_PEER, "rank 2");
        EXPECT_ERROR(sinew_barrier(comm, NULL), SINEW_ERR_PEER, "rank");
    }
    EXPECT_OK(sinew_finalize(comm));
}
