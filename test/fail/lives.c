#include "fail/lives.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIRST_STATUS = 64, LIFE_SECONDS = 60, TAG_OF_REPORT = 77 };

static void ignore(const sinew_transport_info *info, void *user)
{
    (void)info, (void)user;
}

/* Starting libfabric takes longer than most lives. */
static void warm_up(void)
{
    static bool is_warm;
    if (!is_warm && job_uses_network() && !getenv("TEST_NETWORK"))
        EXPECT_OK(sinew_list_transports(NULL, ignore, NULL));
    is_warm = true;
}

int live(int (*life)(void))
{
    warm_up();
    unsigned patience = testing_patience(LIFE_SECONDS * SECOND) / SECOND;
    alarm(2 * patience);
    pid_t child = fork();
    EXPECT(child >= 0);
    if (child == 0) {
        alarm(patience);
        exit(FIRST_STATUS + life());
    }
    int status = 0;
    EXPECT_EQUAL(waitpid(child, &status, 0), child);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) return KILLED;
    int result = WIFEXITED(status) ? WEXITSTATUS(status) - FIRST_STATUS : -1;
    EXPECT_THAT(result >= 0 && result <= 50, "the rank's wait status is %#x", status);
    return result;
}

void report_to(int victim)
{
    int result = sinew_send(world, victim, TAG_OF_REPORT, NULL, 0, NULL);
    if (result != SINEW_ERR_PEER) EXPECT_OK(result);
    for (int from = 0; rank == victim && from < ranks; from++)
        EXPECT_OK(sinew_recv(world, from, TAG_OF_REPORT, NULL, 0, NULL, NULL));
}

void kill_rank(int victim)
{
    report_to(victim);
    if (rank == victim) raise(SIGKILL);
}

static sigset_t release(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    return signals;
}

pid_t prepare_absence(int sleeper)
{
    sigset_t signals = release();
    EXPECT_OK(pthread_sigmask(SIG_BLOCK, &signals, NULL));
    pid_t process = getpid();
    EXPECT_OK(sinew_bcast(world, &process, sizeof process, sleeper, NULL));
    return process;
}

void stay_away(void)
{
    sigset_t signals = release();
    EXPECT_OK(sigwait(&signals, &(int){0}));
}

void call_back(pid_t sleeper)
{
    EXPECT_OK(kill(sleeper, SIGUSR1));
}
