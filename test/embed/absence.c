/* A rank whose call has returned blocks outside Sinew, until a peer has what that call sent. Each
 * check has a context of its own, in which no request has started the service thread. */
#include "support/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LATENESS_US = 200000, PATIENCE_MS = 8000, DESCRIPTORS = 256 };

/* A file, which rank 1 removes to let rank 0 go on. */
static char gate[32];

static sinew_comm *add_gate(sinew_comm *comm)
{
    strcpy(gate, "/tmp/sinew-gate-XXXXXX");
    if (rank == 0) EXPECT(close(mkstemp(gate)) == 0);
    EXPECT_OK(sinew_bcast(comm, gate, sizeof gate, 0, NULL));
    EXPECT_OK(sinew_barrier(comm, NULL));
    return comm;
}

static sinew_comm *open_with_gate(void)
{
    return add_gate(world_open(rank == 1 ? "progress_thread=no" : NULL));
}

static void meet_outside(sinew_comm *comm)
{
    for (int i = 0; rank == 0 && i < PATIENCE_MS && access(gate, F_OK) == 0; i++) usleep(1000);
    bool has_opened_gate = unlink(gate) == 0;
    EXPECT(has_opened_gate == (rank == 1));
    EXPECT_OK(sinew_finalize(comm));
}

static void shrink_socket_buffers(void)
{
    for (int descriptor = 0; descriptor < DESCRIPTORS; descriptor++)
        setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &(int){16384}, sizeof(int));
}

static void overfill_socket(sinew_comm *comm)
{
    static char data[8000];
    if (job_uses_network()) shrink_socket_buffers();
    if (rank == 1) usleep(LATENESS_US);
    for (char i = 1; i <= 24; i++) {
        if (rank == 0) memset(data, i, sizeof data);
        EXPECT_OK(rank == 0 ? sinew_send(comm, 1, 0, data, sizeof data, NULL)
                            : sinew_recv(comm, 0, 0, data, sizeof data, NULL, NULL));
        EXPECT_EQUAL(data[sizeof data - 1], i);
    }
    meet_outside(comm);
}

ON_RANKS(delivers_what_a_full_socket_held_back)
{
    overfill_socket(open_with_gate());
}

ON_RANKS(delivers_it_though_no_thread_was_wanted)
{
    overfill_socket(add_gate(world_open("progress_thread=no")));
}

ON_RANKS(delivers_it_on_an_accepted_connection)
{
    sinew_comm *job = world_open(NULL), *comm = NULL;
    sinew_listener *listener = NULL;
    char address[32] = "";
    setenv("SINEW_SECRET", "the secret of an absent service", true);
    if (rank == 0) {
        EXPECT_OK(sinew_listen(NULL, "127.0.0.1:0", &listener));
        snprintf(address, sizeof address, "127.0.0.1:%d", sinew_listener_port(listener));
    }
    EXPECT_OK(sinew_bcast(job, address, sizeof address, 0, NULL));
    EXPECT_OK(sinew_finalize(job));
    EXPECT_OK(rank == 0 ? sinew_accept(listener, &comm, NULL)
                        : sinew_connect(NULL, address, SINEW_FOREVER, &comm));
    unsetenv("SINEW_SECRET");
    overfill_socket(add_gate(comm));
    sinew_listener_free(listener);
}

/* Rank 0 nearly fills its queue to rank 1, and then owes it a receipt for each of its messages. */
ON_RANKS(delivers_the_receipts_that_a_full_queue_held_back)
{
    enum { MESSAGES = 100, BYTES = 16 * 1024 };
    if (job_uses_network()) return;
    sinew_comm *comm = open_with_gate();
    sinew_request *sends[MESSAGES];
    void *data = NULL;
    EXPECT_OK(sinew_alloc(comm, BYTES, &data));
    if (rank == 0) {
        usleep(LATENESS_US / 2);
        for (int i = 0; i < MESSAGES; i++) EXPECT_OK(sinew_send(comm, 1, 0, NULL, 0, NULL));
        for (int i = 0; i < MESSAGES; i++)
            EXPECT_OK(sinew_recv(comm, 1, 0, data, BYTES, NULL, NULL));
    } else {
        for (int i = 0; i < MESSAGES; i++)
            EXPECT_OK(sinew_send(comm, 0, 0, data, BYTES, &sends[i]));
        usleep(LATENESS_US);
        EXPECT_OK(sinew_wait_all(sends, MESSAGES, NULL, SINEW_FOREVER));
    }
    meet_outside(comm);
}
