#include "counters/signals.h"

#include "util/clock.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Slurm signals a task's processes one by one. */
#define PATIENCE (20 * MILLISECOND)

static sigset_t only(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

void witness_signals(int line)
{
    for (char signal = 0; read(line, &signal, 1) == 1;) {
        sigset_t set = only(signal);
        bool got_it = sigtimedwait(&set, NULL, &(struct timespec){.tv_nsec = PATIENCE}) > 0;
        if (write(line, &got_it, 1) != 1) return;
    }
}

bool signal_was_for_the_group(int line, int signal)
{
    bool got_it = false;
    return send(line, &(char){(char)signal}, 1, MSG_NOSIGNAL) == 1 && read(line, &got_it, 1) == 1 &&
           got_it;
}

void suffer_signal(int signal)
{
    sigset_t set = only(signal);
    prctl(PR_SET_DUMPABLE, 0); /* a second core file would replace the command's */
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(signal);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}
