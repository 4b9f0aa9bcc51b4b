/* What a stalled operation says that it is waiting for. */
#include "support/ranks.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void await_explanation(sinew_request **request, const char *text)
{
    do EXPECT_EQUAL(sinew_wait(request, 1), SINEW_ERR_TIMEOUT);
    while (!strstr(sinew_last_error(), text));
}

ON_RANKS(names_the_rank_that_a_message_waits_for)
{
    char *data = allocate(MIB);
    sinew_request *requests[2] = {0};
    if (rank == 0) {
        EXPECT_OK(sinew_recv(world, 2, 7, NULL, 0, NULL, &requests[0]));
        EXPECT_OK(sinew_send(world, 1, 8, data, MIB, &requests[1]));
        EXPECT(strstr(sinew_explain(requests[0]), "tag 7 waits for a message from rank 2"));
        await_explanation(&requests[1], "tag 8 waits for rank 1 to post a receive");
    }
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 1) EXPECT_OK(sinew_recv(world, 0, 8, data, MIB, NULL, NULL));
    if (rank == 2) EXPECT_OK(sinew_send(world, 0, 7, NULL, 0, NULL));
    EXPECT_OK(sinew_wait_all(requests, 2, NULL, SINEW_FOREVER));
    EXPECT(strstr(sinew_explain(requests[0]), "finished"));
    free(data);
}

ON_RANKS(names_the_ranks_that_a_collective_waits_for)
{
    sinew_comm *comm = NULL;
    char send[3] = "", recv[3];
    sinew_request *requests[2] = {0};
    EXPECT_OK(sinew_comm_dup(world, &comm));
    EXPECT_OK(sinew_alltoall(comm, send, recv, 1, NULL));
    if (rank != 0) EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_alltoall(comm, send, recv, 1, &requests[0]));
    EXPECT_OK(sinew_barrier(comm, &requests[1]));
    if (rank == 0) {
        EXPECT_ERROR(sinew_wait(&requests[0], 1), SINEW_ERR_TIMEOUT, "ranks 1 and 2");
        EXPECT_ERROR(sinew_wait(&requests[1], 1), SINEW_ERR_TIMEOUT,
                     "behind another: sinew_alltoall");
        EXPECT_OK(sinew_barrier(world, NULL));
    }
    EXPECT_OK(sinew_wait_all(requests, 2, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_comm_free(comm));
}

ON_RANKS(names_the_exhausted_budget_at_both_ends)
{
    enum { COUNT = 100 };
    sinew_comm *comm = world_open("receive_budget=1");
    sinew_request *requests[COUNT] = {0};
    for (int i = 0; rank == 0 && i < COUNT; i++)
        EXPECT_OK(sinew_send(comm, 1, i, NULL, 0, &requests[i]));
    if (rank == 1) EXPECT_OK(sinew_recv(comm, 0, COUNT - 1, NULL, 0, NULL, &requests[COUNT - 1]));
    if (rank < 2) await_explanation(&requests[COUNT - 1], "SINEW_RECEIVE_BUDGET");
    EXPECT_OK(sinew_barrier(comm, NULL));
    for (int i = 0; rank == 1 && i < COUNT - 1; i++)
        EXPECT_OK(sinew_recv(comm, 0, i, NULL, 0, NULL, NULL));
    EXPECT_OK(sinew_wait_all(requests, COUNT, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_finalize(comm));
}

static void *answer_the_warning(void *subject)
{
    void **given = subject;
    char text[256] = "";
    EXPECT(read(*(int *)given[0], text, sizeof text - 1) > 0);
    EXPECT_OK(sinew_send(given[1], 0, 5, text, sizeof text, NULL));
    return NULL;
}

ON_RANKS(warns_of_a_blocking_call_when_asked_to)
{
    if (job_uses_network()) return;
    sinew_comm *comm = world_open("stall_warning=1");
    if (rank == 0) {
        int ends[2], saved = dup(STDERR_FILENO);
        EXPECT(saved >= 0 && pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
        void *given[] = {&ends[0], comm};
        pthread_t thread;
        EXPECT_OK(pthread_create(&thread, NULL, answer_the_warning, given));
        char text[256];
        int result = sinew_recv(comm, SINEW_ANY_RANK, 5, text, sizeof text, NULL, NULL);
        dup2(saved, STDERR_FILENO);
        EXPECT_OK(result);
        EXPECT_OK(pthread_join(thread, NULL));
        EXPECT_THAT(strstr(text, "rank 0 has waited 1 s: a receive with tag 5"), "it said %s",
                    text);
        EXPECT(!close(saved) && !close(ends[0]) && !close(ends[1]));
    }
    EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_finalize(comm));
}
