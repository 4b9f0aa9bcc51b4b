/* Two ranks, through the public API. bench/verbs-figures runs this.
 *
 *   verbs latency     half a round trip of 8 bytes: the median, as perftest reports it
 *   verbs bandwidth   messages of 1 MiB, several in flight
 *   verbs lockstep    8 bytes to and fro, each received only once it has arrived, so that callgrind
 *                     counts no waiting inside counted_send and counted_receive */
#include "util/clock.h"

#include <fcntl.h>
#include <sched.h>
#include <sinew.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WARM_UP = 300, TRIPS = 2000, LARGE = 1 << 20, IN_FLIGHT = 4, BURSTS = 16 };

static sinew_comm *world;
static int rank;
static uint64_t word;

static void check(int result)
{
    if (result == SINEW_OK) return;
    fprintf(stderr, "verbs: %s\n", sinew_last_error());
    exit(EXIT_FAILURE);
}

static void bounce(void)
{
    if (rank == 0) check(sinew_send(world, 1, 0, &word, sizeof word, NULL));
    check(sinew_recv(world, 1 - rank, 0, &word, sizeof word, NULL, NULL));
    if (rank == 1) check(sinew_send(world, 0, 0, &word, sizeof word, NULL));
}

static int compare_times(const void *a, const void *b)
{
    int64_t difference = *(const int64_t *)a - *(const int64_t *)b;
    return (difference > 0) - (difference < 0);
}

static void latency(void)
{
    static int64_t times[TRIPS];
    for (int64_t i = 0, before = clock_now(); i < TRIPS; before += times[i++]) {
        bounce();
        times[i] = clock_now() - before;
    }
    qsort(times, TRIPS, sizeof *times, compare_times);
    int64_t median = times[TRIPS / 2];
    if (rank == 0) printf("%.2f\n", (double)median / 2 / MICROSECOND);
}

static void bandwidth(void)
{
    static char data[IN_FLIGHT][LARGE];
    memset(data, 1, sizeof data);
    int64_t start = 0;
    for (int burst = -2; burst < BURSTS; burst++) {
        if (burst == 0) start = clock_now();
        sinew_request *requests[IN_FLIGHT];
        for (int i = 0; i < IN_FLIGHT; i++)
            check(rank == 0 ? sinew_send(world, 1, 1, data[i], LARGE, &requests[i])
                            : sinew_recv(world, 0, 1, data[i], LARGE, NULL, &requests[i]));
        check(sinew_wait_all(requests, IN_FLIGHT, NULL, SINEW_FOREVER));
    }
    bounce();
    double seconds = (double)(clock_now() - start) / SECOND;
    if (rank == 0) printf("%.1f\n", BURSTS * IN_FLIGHT / seconds);
}

static __attribute__((noinline)) void counted_send(void)
{
    check(sinew_send(world, 1 - rank, 0, &word, sizeof word, NULL));
}

static __attribute__((noinline)) void counted_receive(void)
{
    check(sinew_recv(world, 1 - rank, 0, &word, sizeof word, NULL, NULL));
}

static void lockstep(void)
{
    char name[64];
    snprintf(name, sizeof name, "/sinew-lockstep-%d", getppid());
    int file = shm_open(name, O_RDWR | O_CREAT, 0600);
    atomic_int *sent = mmap(NULL, sizeof *sent, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (sent == MAP_FAILED || ftruncate(file, sizeof *sent) != 0) {
        perror("verbs: cannot share a counter");
        exit(EXIT_FAILURE);
    }
    bounce();
    shm_unlink(name);
    for (int message = 0; message < 2 * TRIPS; message++)
        if (message % 2 == rank) {
            counted_send();
            ++*sent;
        } else {
            while (*sent <= message) sched_yield();
            counted_receive();
        }
    if (rank == 0) printf("%d\n", TRIPS);
}

int main(int argc, char **argv)
{
    const char *name = argc == 2 ? argv[1] : "";
    void (*run)(void) = strcmp(name, "latency") == 0     ? latency
                        : strcmp(name, "bandwidth") == 0 ? bandwidth
                        : strcmp(name, "lockstep") == 0  ? lockstep
                                                         : NULL;
    check(sinew_init(NULL, &world));
    if (!run || sinew_size(world) != 2) {
        fprintf(stderr, "usage: sinew-run -n 2 verbs latency|bandwidth|lockstep\n");
        return EXIT_FAILURE;
    }
    rank = sinew_rank(world);
    for (int i = 0; i < WARM_UP; i++) bounce();
    run();
    check(sinew_finalize(world));
    return EXIT_SUCCESS;
}
