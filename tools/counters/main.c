/* sinew-counters: what a job did to the network. This process supervises the command. */
#include "common/cli.h"
#include "counters/collector.h"
#include "counters/options.h"
#include "counters/signals.h"
#include "util/clock.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* For the first reading, and for the printing after a hurry. */
enum { PATIENCE_SECONDS = 10 };

struct child {
    pid_t id; /* -1 if there is none */
    int line;
};

static sigset_t all_signals, inherited_mask;
static struct sigaction inherited_action; /* for SIGCHLD */
static bool is_being_stopped;

static _Noreturn void become_command(void)
{
    execvp(*options.command, options.command);
    err(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s", *options.command);
}

static _Noreturn void become_command_as_inherited(void)
{
    sigaction(SIGCHLD, &inherited_action, NULL);
    sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
    become_command();
}

/* Returns in both, like fork(). The child dies with this process. */
static struct child start_child(void)
{
    int lines[2];
    pid_t parent = getpid();
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lines) != 0)
        return (struct child){-1, -1};
    pid_t id = fork();
    if (id == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(EXIT_FAILURE);
    close(lines[id != 0]);
    return (struct child){id, lines[id == 0]};
}

static void say(struct child child, char word)
{
    send(child.line, &word, 1, MSG_NOSIGNAL);
}

/* A launcher learns from a descriptor's closing that the command is gone. */
static void close_inherited(int kept)
{
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry = NULL; folder && (entry = readdir(folder));) {
        long descriptor = 0;
        if (read_whole_number(entry->d_name, STDERR_FILENO + 1, INT_MAX, &descriptor) &&
            descriptor != kept && descriptor != dirfd(folder))
            close((int)descriptor);
    }
    if (folder) closedir(folder);
}

static struct child start_collector(const struct place *place, pid_t command)
{
    struct child collector = start_child();
    if (collector.id == 0) {
        sigset_t alarm_only;
        sigemptyset(&alarm_only);
        sigaddset(&alarm_only, SIGALRM);
        sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
        collect(place, command, collector.line);
        _exit(EXIT_SUCCESS);
    }
    if (collector.id > 0)
        poll(&(struct pollfd){collector.line, POLLIN, 0}, 1, PATIENCE_SECONDS * 1000);
    return collector;
}

static int next_signal(const struct timespec *timeout)
{
    int signal = sigtimedwait(&all_signals, NULL, timeout);
    is_being_stopped |=
        signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
    return signal;
}

/* A command such as timeout starts a group of its own. Had it been in this process's place, at the
 * head of one, it would have stayed there and got that group's signals. */
static void pass_on(int signal, pid_t command, struct child witness)
{
    if (!signal_was_for_the_group(witness.line, signal))
        kill(command, signal);
    else if (getpgrp() == getpid() && getpgid(command) == command)
        kill(-command, signal);
}

/* Returns its status, as waitpid() gives it. */
static int await_command(pid_t command, struct child witness)
{
    for (int status = 0;;) {
        int signal = next_signal(NULL);
        if (signal > 0 && signal != SIGCHLD) pass_on(signal, command, witness);
        if (waitpid(command, &status, WNOHANG | WUNTRACED) != command) continue;
        if (!WIFSTOPPED(status)) return status;
        if (WSTOPSIG(status) != SIGSTOP) suffer_signal(WSTOPSIG(status));
    }
}

static void await_collector(struct child collector)
{
    int64_t deadline = NEVER;
    int status = 0;
    say(collector, SAYS_ENDED);
    while (waitpid(collector.id, &status, WNOHANG) == 0 && clock_now() < deadline) {
        if (is_being_stopped && deadline == NEVER) {
            say(collector, SAYS_HURRY);
            deadline = clock_now() + (HURRY_SECONDS + PATIENCE_SECONDS) * SECOND;
        }
        next_signal(&(struct timespec){.tv_sec = 1});
    }
    if (status != 0 || clock_now() >= deadline)
        warnx("this host's counters may be missing: their collector ended early (%s)",
              WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it failed or took too long");
}

int main(int argc, char **argv)
{
    options_read(argc, argv);
    struct place place = place_find();
    if (!place.collects || options.level == LEVEL_QUIET) become_command();

    sigfillset(&all_signals);
    sigprocmask(SIG_SETMASK, &all_signals, &inherited_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited_action);
    struct child command = start_child();
    if (command.id < 0) warn("the command runs uncounted");
    if (command.id == 0 && read(command.line, &(char){0}, 1) != 1) return EXIT_CANNOT_RUN;
    if (command.id <= 0) become_command_as_inherited();

    close_inherited(command.line);
    struct child witness = start_child();
    if (witness.id == 0) {
        witness_signals(witness.line);
        _exit(EXIT_SUCCESS);
    }
    struct child collector = start_collector(&place, command.id);
    if (collector.id < 0) warn("the command runs uncounted");
    say(command, SAYS_READY);

    int status = await_command(command.id, witness);
    is_being_stopped |= status != 0;
    if (collector.id > 0) await_collector(collector);
    if (witness.id > 0 && kill(witness.id, SIGKILL) == 0) waitpid(witness.id, NULL, 0);
    if (WIFSIGNALED(status)) suffer_signal(WTERMSIG(status));
    return WEXITSTATUS(status);
}
