/* Rank 2 of three is killed while the others wait for it. */
#include "support/ranks.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char data[MIB];

/* The launcher would end the job at once, so its own child stays behind and reports success. */
static void become_expendable(void)
{
    pid_t child = fork();
    if (child == 0) return;
    int status = 0;
    EXPECT_EQUAL(waitpid(child, &status, 0), child);
    EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    _exit(EXIT_SUCCESS);
}

ON_RANKS(names_a_rank_that_was_killed)
{
    if (rank == 2) become_expendable();
    sinew_comm *comm = world_open(NULL);
    if (rank == 2) {
        for (int from = 0; from < 2; from++)
            EXPECT_OK(sinew_recv(comm, from, 1, NULL, 0, NULL, NULL));
        raise(SIGKILL);
    }
    sinew_request *requests[3];
    char unused = 0;
    EXPECT_OK(sinew_recv(comm, 2, 0, &unused, 1, NULL, &requests[0]));
    EXPECT_OK(sinew_send(comm, 2, 0, data, sizeof data, &requests[1]));
    EXPECT_OK(sinew_barrier(comm, &requests[2]));
    int result = sinew_send(comm, 2, 1, NULL, 0, NULL);
    EXPECT(result == SINEW_OK || result == SINEW_ERR_PEER);
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        EXPECT_ERROR(sinew_wait(&requests[i], SINEW_FOREVER), SINEW_ERR_PEER, "rank 2");
    EXPECT_ERROR(sinew_send(comm, 2, 0, data, 1, NULL), SINEW_ERR_PEER, "rank 2");

    /* The survivors can still talk, and finalize returns. */
    int other = -1;
    EXPECT_OK(sinew_recv(comm, 1 - rank, 0, &other, sizeof other, NULL, &requests[0]));
    EXPECT_OK(sinew_send(comm, 1 - rank, 0, &rank, sizeof rank, NULL));
    EXPECT_OK(sinew_wait(&requests[0], SINEW_FOREVER));
    EXPECT_EQUAL(other, 1 - rank);
    result = sinew_finalize(comm);
    if (result != SINEW_ERR_PEER) EXPECT_OK(result);
}
