/* The jobs that the script `containers` starts, each rank in surroundings of its own. */
#include "fail/workload.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void work(sinew_comm *comm)
{
    struct workload workload;
    EXPECT_OK(workload_open(&workload, comm, 1));
    for (int step = 0; step < 60; step++) EXPECT_OK(workload_step(&workload));
    workload_close(&workload, false);
}

ON_RANKS(works)
{
    work(world);
}

static void stop_for(unsigned seconds)
{
    pid_t self = getpid();
    if (fork() == 0) {
        sleep(seconds);
        _exit(kill(self, SIGCONT));
    }
    raise(SIGSTOP);
}

/* The timeout is 2 s. Ranks 2 and 3 are on the host that is first slow, and then falls silent. */
ON_RANKS(tells_a_silent_host_from_a_slow_one)
{
    sinew_comm *comm = world_open("failure_timeout=2"), *side = NULL;
    if (rank >= 2) stop_for(3);
    work(comm);

    char *data = allocate(64 * MIB);
    sinew_request *request = NULL;
    if (rank == 2) EXPECT_OK(sinew_recv(comm, 0, 0, data, 64 * MIB, NULL, &request));
    for (int from = 0; from < ranks; from++)
        if (rank == from && rank != 3) EXPECT_OK(sinew_send(comm, 3, 0, NULL, 0, NULL));
    for (int from = 0; rank == 3 && from < 3; from++)
        EXPECT_OK(sinew_recv(comm, from, 0, NULL, 0, NULL, NULL));
    if (rank == 0) EXPECT_OK(sinew_send(comm, 2, 0, data, 64 * MIB, &request));
    if (rank == 3) EXPECT_OK(shell("ip link set eth0 down"));
    /* The link is too slow for the transfer to finish first. */
    if (request)
        EXPECT_ERROR(sinew_wait(&request, SINEW_FOREVER), SINEW_ERR_PEER, "rank %d", 2 - rank);
    EXPECT_ERROR(sinew_barrier(comm, NULL), SINEW_ERR_PEER, "SINEW_FAILURE_TIMEOUT");

    EXPECT_OK(sinew_comm_shrink(comm, &side));
    EXPECT_EQUAL(sinew_size(side), 2);
    work(side);
    EXPECT_OK(sinew_finalize(comm));
    free(data);
}

int main(int argc, char **argv)
{
    static const struct job jobs[] = {
        {"one-host", "aaa", .checks = "works"},
        {"silence", "aabb", .checks = "tells_a_silent_host_from_a_slow_one", .without_world = true},
    };
    return argc == 2 ? run_jobs(argc, argv, jobs, COUNT_OF(jobs)) : EXIT_FAILURE;
}
