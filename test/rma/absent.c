/* Rank 1 makes no call of Sinew until rank 0 has finished with its memory. */
#include "rma/fixture.h"

#include <signal.h>
#include <unistd.h>

static void stay_away(void)
{
    sigset_t release;
    sigemptyset(&release);
    sigaddset(&release, SIGUSR1);
    EXPECT_OK(pthread_sigmask(SIG_BLOCK, &release, NULL));
    pid_t self = getpid();
    EXPECT_OK(sinew_send(world, 0, 9, &self, sizeof self, NULL));
    /* A library thread that did not block the signal would have it end the process. */
    usleep(20000);
    EXPECT_OK(sigwait(&release, &(int){0}));
}

static pid_t await_absence(void)
{
    pid_t other = 0;
    EXPECT_OK(sinew_recv(world, 1, 9, &other, sizeof other, NULL, NULL));
    return other;
}

ON_WINDOWS(windows_work_while_the_target_computes, MIB + 8)
{
    if (rank == 1) {
        stay_away();
        MEET();
        EXPECT_PATTERN(data + 8, MIB, 5);
        return;
    }
    pid_t other = await_absence();
    char *buffer = pattern_new(MIB, 5);
    for (uint32_t round = 0; round < 3; round++) {
        uint32_t old = 9;
        EXPECT_OK(sinew_put(window, 1, 8, buffer, MIB, NULL));
        EXPECT_OK(sinew_flush(window, 1, NULL));
        memset(buffer, 0, MIB);
        EXPECT_OK(sinew_get(window, 1, 8, buffer, MIB, NULL));
        EXPECT_PATTERN(buffer, MIB, 5);
        EXPECT_OK(sinew_atomic(window, 1, 0, SINEW_UINT32, SINEW_SUM, &(uint32_t){1}, &old, NULL));
        EXPECT_EQUAL(old, round);
        usleep(5000); /* for the service thread to fall asleep */
    }
    EXPECT_OK(kill(other, SIGUSR1));
    MEET();
    free(buffer);
}

ON_RANKS(grants_work_while_the_owner_computes)
{
    char *data = pattern_new(MIB, rank);
    sinew_key given, key;
    EXPECT_OK(sinew_grant(world, next, data, MIB, SINEW_READ, &given));
    key = given;
    pass_on(&key, sizeof key);
    if (rank == 1) {
        stay_away();
    } else {
        pid_t other = await_absence();
        EXPECT_OK(sinew_get_granted(world, &key, 0, data, MIB, NULL));
        EXPECT_OK(kill(other, SIGUSR1));
    }
    MEET();
    EXPECT_PATTERN(data, MIB, 1);
    EXPECT_OK(sinew_revoke(world, &given));
    free(data);
}
