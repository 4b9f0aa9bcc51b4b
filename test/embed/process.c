/* The program forks, runs commands and takes signals while Sinew is at work. */
#include "support/ranks.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* `meanwhile` runs with a large transfer under way in each direction. */
static void transfer_around(sinew_comm *comm, void (*meanwhile)(char *out, char *in))
{
    /* Neither buffer has its first and last pages to itself. */
    char *out = pattern_new(MIB + 100, rank), *in = allocate(MIB + 100);
    sinew_request *requests[3];
    EXPECT_OK(sinew_recv(comm, previous, 0, in, MIB, NULL, &requests[0]));
    EXPECT_OK(sinew_send(comm, next, 0, out, MIB, &requests[1]));
    EXPECT_OK(sinew_barrier(comm, &requests[2]));
    if (meanwhile) meanwhile(out, in);
    EXPECT_OK(sinew_wait_all(requests, COUNT_OF(requests), NULL, SINEW_FOREVER));
    EXPECT_PATTERN(in, MIB, previous);
    free(out);
    free(in);
}

static void fork_and_scribble(char *out, char *in)
{
    pid_t child = fork();
    if (child == 0) {
        EXPECT_PATTERN(out, MIB + 100, rank);
        memset(out, 1, MIB + 100);
        memset(in, 1, MIB + 100);
        EXPECT_ERROR(sinew_init(NULL, &(sinew_comm *){NULL}), SINEW_ERR_LAUNCHER, "forked");
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
        _exit(EXIT_SUCCESS); /* they would report what the parent's other threads hold */
#else
        exit(EXIT_SUCCESS);
#endif
    }
    int status = 1;
    EXPECT_EQUAL(waitpid(child, &status, 0), child);
    EXPECT_EQUAL(status, 0);
}

ON_RANKS(goes_on_after_a_child_has_scribbled_and_exited)
{
    for (int round = 0; round < 3; round++) transfer_around(world, fork_and_scribble);
}

/* The shell's exit status is how many descriptors it has. */
static int count_inherited(void)
{
    return shell("set -- /proc/$$/fd/*; exit $#");
}

static int inherited_before;

static void run_command(char *out, char *in)
{
    (void)out, (void)in;
    int inherited = count_inherited();
    /* libfabric's own sockets are not closed on exec. */
    if (!job_uses_network()) EXPECT_EQUAL(inherited, inherited_before);
}

ON_RANKS(leaves_nothing_to_a_command)
{
    inherited_before = count_inherited();
    sinew_comm *comm = world_open(NULL);
    sinew_queue *queue = NULL;
    EXPECT_OK(sinew_queue_create(&queue));
    transfer_around(comm, run_command);
    EXPECT_OK(sinew_queue_free(queue));
    EXPECT_OK(sinew_finalize(comm));
}

static atomic_int signals_taken;
static atomic_int signals_elsewhere;

static void count_signal(int signal)
{
    (void)signal;
    signals_taken++;
    signals_elsewhere += gettid() != getpid();
}

/* Without SA_RESTART, as under a profiler. */
ON_RANKS(works_in_a_storm_of_signals)
{
    timer_t timer;
    struct timespec period = {.tv_nsec = 300 * MICROSECOND};
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL);
    EXPECT_OK(timer_create(CLOCK_MONOTONIC,
                           &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1},
                           &timer));
    EXPECT_OK(timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL));

    sinew_comm *comm = world_open(NULL);
    for (int round = 0; round < 5; round++) transfer_around(comm, NULL);
    sinew_queue *queue = NULL;
    int64_t start = clock_now();
    EXPECT_OK(sinew_queue_create(&queue));
    EXPECT_EQUAL(sinew_probe(comm, previous, 1, NULL, 20), SINEW_ERR_TIMEOUT);
    EXPECT_EQUAL(sinew_queue_wait(queue, &(sinew_event){0}, 1, &(size_t){0}, 20),
                 SINEW_ERR_TIMEOUT);
    EXPECT_THAT(clock_now() - start >= 40 * MILLISECOND, "a signal ended a wait");
    EXPECT_OK(sinew_queue_free(queue));
    EXPECT_OK(sinew_finalize(comm));

    timer_delete(timer);
    EXPECT(signals_taken > 0);
    EXPECT_EQUAL(signals_elsewhere, 0);
}

/* A program that blocks a signal to wait for it needs every thread to block it. */
ON_RANKS(leaves_blocked_signals_to_the_program)
{
    sigset_t wanted, after;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR2);
    transfer_around(world, NULL);
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    EXPECT_OK(kill(getpid(), SIGUSR2));
    transfer_around(world, NULL);
    EXPECT_EQUAL(sigtimedwait(&wanted, NULL, &(struct timespec){0}), SIGUSR2);
    pthread_sigmask(SIG_UNBLOCK, &wanted, &after);
    EXPECT(!sigismember(&after, SIGINT));
}
