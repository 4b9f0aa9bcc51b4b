/* Contexts that end with things left open, and a rank that dies. */
#include "rma/fixture.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static char data[MIB];

ON_RANKS(finalize_frees_what_was_left_open)
{
    int descriptors = 0;
    size_t threads = 0;
    for (int round = 0; round < 2; round++) {
        sinew_comm *comm = world_open(NULL);
        sinew_window *windows[2];
        void *memory[2];
        sinew_key key;
        EXPECT_OK(sinew_window_create(comm, data, MIB, &windows[0]));
        EXPECT_OK(sinew_window_alloc(comm, MIB, &memory[0], &windows[1]));
        EXPECT_OK(sinew_alloc(comm, MIB, &memory[1]));
        EXPECT_OK(sinew_grant(comm, next, memory[1], MIB, SINEW_READ, &key));
        EXPECT_OK(sinew_put(windows[0], next, 0, memory[1], MIB, NULL));
        EXPECT_OK(sinew_send_active(comm, next, 0, "never handled", 13, NULL, 0, NULL));
        EXPECT_OK(sinew_barrier(comm, NULL));
        EXPECT_OK(sinew_finalize(comm));
        /* The first round opens what a process keeps for good. */
        if (round == 0) {
            descriptors = open_descriptors();
            threads = memory_in_use("Threads") / KIB;
        }
    }
    EXPECT_EQUAL(open_descriptors(), descriptors);
    /* A joined thread is counted for a moment longer. */
    while (memory_in_use("Threads") / KIB > threads) usleep(1000);
}

ON_RANKS(operations_name_a_target_that_died)
{
    /* The launcher would end the job at once, so its own child stays behind and reports success. */
    pid_t child = rank == 2 ? fork() : 0;
    if (child) _exit(waitpid(child, NULL, 0) != child);
    sinew_comm *comm = world_open(NULL);
    sinew_window *window = NULL;
    EXPECT_OK(sinew_window_create(comm, data, MIB, &window));
    if (rank == 2) {
        for (int from = 0; from < 2; from++)
            EXPECT_OK(sinew_recv(comm, from, 1, NULL, 0, NULL, NULL));
        raise(SIGKILL);
    }
    int result = sinew_send(comm, 2, 1, NULL, 0, NULL);
    char word[8];
    while (result == SINEW_OK) result = sinew_get(window, 2, 0, word, sizeof word, NULL);
    EXPECT_ERROR(result, SINEW_ERR_PEER, "rank 2");
    EXPECT_ERROR(sinew_put(window, 2, 0, word, sizeof word, NULL), SINEW_ERR_PEER, "rank 2");
    EXPECT_ERROR(sinew_progress(comm, SINEW_FOREVER), SINEW_ERR_PEER, "rank 2");
    EXPECT_EQUAL(sinew_progress(comm, 0), SINEW_ERR_TIMEOUT);

    EXPECT_OK(sinew_put_notify(window, 1 - rank, 0, "alive", 6, 2, NULL));
    EXPECT_OK(sinew_recv(comm, 1 - rank, 2, NULL, 0, NULL, NULL));
    EXPECT(strcmp(data, "alive") == 0);
    result = sinew_finalize(comm);
    if (result != SINEW_ERR_PEER) EXPECT_OK(result);
}
