#include "run/job.h"

#include "run/binding.h"
#include "run/descendants.h"
#include "run/must.h"
#include "run/pmi_server.h"
#include "util/clock.h"
#include "util/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* After a failure, the other ranks have this long to notice it and say what they know. */
#define TIME_TO_NOTICE (250 * MILLISECOND)

struct supervisor {
    const struct job *job;
    pid_t self;
    struct pmi_server *server;
    pid_t *ranks; /* 0 once reaped */
    int running;
    int status;
    int tolerated_status; /* of the first rank whose death the job may survive */
    bool has_success;
    atomic_int *exec_error; /* shared with the ranks until they exec */
    int64_t terminate_at;
    int64_t kill_at;
};

/* ---- Starting -------------------------------------------------------------------------------- */

static void set_variable(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    must(setenv(name, text, true), "set a rank's environment");
}

static _Noreturn void become_rank(const struct supervisor *supervisor, int rank, int pmi_socket,
                                  hwloc_topology_t topology)
{
    static const char action[] = "set up a rank";
    const struct job *job = supervisor->job;
    /* For when both of sinew-run's processes are killed at once. */
    must(prctl(PR_SET_PDEATHSIG, SIGKILL), action);
    if (getppid() != supervisor->self) _exit(EXIT_LAUNCHER);

    if (topology && hwloc_set_cpubind(topology, binding_share(topology, rank, job->size), 0) != 0)
        warn("cannot bind rank %d", rank);
    if (rank > 0)
        must(dup2(must(open("/dev/null", O_RDONLY | O_CLOEXEC), action), STDIN_FILENO), action);
    must(dup2(job->outputs[rank][0], STDOUT_FILENO), action);
    must(dup2(job->outputs[rank][1], STDERR_FILENO), action);
    must(fcntl(pmi_socket, F_SETFD, 0), action);
    set_variable("PMI_FD", pmi_socket);
    set_variable("PMI_RANK", rank);
    set_variable("PMI_SIZE", job->size);
    unsetenv("TORCHELASTIC_RUN_ID"); /* or the ranks would join an outer torchrun's job */
    setrlimit(RLIMIT_NOFILE, &job->file_limit);
    sigprocmask(SIG_SETMASK, &job->signal_mask, NULL);

    execvp(job->command[0], job->command);
    atomic_store(supervisor->exec_error, errno);
    _exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static void start_ranks(struct supervisor *supervisor)
{
    const struct job *job = supervisor->job;
    hwloc_topology_t topology = job->bind ? binding_load_topology() : NULL;
    for (int rank = 0; rank < job->size; rank++) {
        int pmi_socket = pmi_server_connect(supervisor->server, rank);
        pid_t process = must(fork(), "start a process for each rank");
        if (process == 0) become_rank(supervisor, rank, pmi_socket, topology);
        supervisor->ranks[rank] = process;
        supervisor->running++;
        close(pmi_socket);
        close(job->outputs[rank][0]);
        close(job->outputs[rank][1]);
    }
    if (topology) hwloc_topology_destroy(topology);
}

/* ---- Ending ---------------------------------------------------------------------------------- */

static void signal_ranks(const struct supervisor *supervisor, int signal)
{
    for (int rank = 0; rank < supervisor->job->size; rank++)
        if (supervisor->ranks[rank]) kill(supervisor->ranks[rank], signal);
}

static bool is_ending(const struct supervisor *supervisor)
{
    return supervisor->kill_at != NEVER;
}

static void start_grace(struct supervisor *supervisor)
{
    supervisor->terminate_at = NEVER;
    if (!is_ending(supervisor))
        supervisor->kill_at = clock_now() + supervisor->job->grace_seconds * SECOND;
}

static void record_failure(struct supervisor *supervisor, int rank, int how)
{
    int exec_error = atomic_load(supervisor->exec_error);
    bool goes_on = supervisor->job->keeps_going && !exec_error && !is_ending(supervisor);
    if (supervisor->status && !goes_on) return;
    int *status = goes_on && !WIFEXITED(how) ? &supervisor->tolerated_status : &supervisor->status;
    if (!*status) *status = WIFEXITED(how) ? WEXITSTATUS(how) : EXIT_SIGNAL_BASE + WTERMSIG(how);
    if (exec_error)
        warnx("cannot run %s: %s", supervisor->job->command[0], strerror(exec_error));
    else if (WIFEXITED(how))
        warnx("rank %d exited with status %d", rank, WEXITSTATUS(how));
    else
        warnx("rank %d was killed by signal %d (%s)", rank, WTERMSIG(how),
              strsignal(WTERMSIG(how)));
    if (!goes_on && !is_ending(supervisor)) supervisor->terminate_at = clock_now() + TIME_TO_NOTICE;
}

/* Reaps `wanted`, or any child if that is -1. False if it has not ended. */
static bool reap(struct supervisor *supervisor, pid_t wanted)
{
    int how = 0;
    pid_t process = waitpid(wanted, &how, WNOHANG);
    if (process <= 0) return false;
    for (int rank = 0; rank < supervisor->job->size; rank++) {
        if (supervisor->ranks[rank] != process) continue;
        supervisor->ranks[rank] = 0;
        supervisor->running--;
        supervisor->has_success |= how == 0;
        if (how != 0) record_failure(supervisor, rank, how);
        pmi_server_rank_exited(supervisor->server, rank);
    }
    return true;
}

static void reap_all(struct supervisor *supervisor, int child_signals)
{
    /* The signal names the child that ended first, which may have caused the others' failures. */
    struct signalfd_siginfo first;
    if (read(child_signals, &first, sizeof first) > 0) reap(supervisor, (pid_t)first.ssi_pid);
    while (reap(supervisor, -1)) continue;
}

/* False once sinew-run is gone. */
static bool take_order(struct supervisor *supervisor)
{
    struct order order;
    if (read(supervisor->job->orders, &order, sizeof order) != sizeof order) return false;
    if (!order.ranks_have_it) signal_ranks(supervisor, order.signal);
    if (signal_ends_job(order.signal)) start_grace(supervisor);
    return true;
}

/* Acts on a deadline that has passed. Returns the milliseconds until the next, or -1. */
static int keep_deadlines(struct supervisor *supervisor)
{
    if (clock_now() >= supervisor->terminate_at) {
        signal_ranks(supervisor, SIGTERM);
        start_grace(supervisor);
    }
    int64_t next = is_ending(supervisor) ? supervisor->kill_at : supervisor->terminate_at;
    if (next == NEVER) return -1;
    int64_t left = next - clock_now();
    if (left > 0 || !is_ending(supervisor)) return left > 0 ? (int)(left / MILLISECOND) + 1 : 0;
    signal_ranks(supervisor, SIGKILL);
    return -1;
}

static void supervise(struct supervisor *supervisor)
{
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    int child_signals = must(signalfd(-1, &child_ended, SFD_NONBLOCK), "watch the ranks");
    enum { CHILDREN, ORDERS, REQUESTS };
    struct pollfd watched[] = {
        [CHILDREN] = {.fd = child_signals, .events = POLLIN},
        [ORDERS] = {.fd = supervisor->job->orders, .events = POLLIN},
        [REQUESTS] = {.fd = pmi_server_descriptor(supervisor->server), .events = POLLIN},
    };
    while (supervisor->running > 0) {
        if (poll(watched, COUNT_OF(watched), keep_deadlines(supervisor)) <= 0) continue;
        if (watched[ORDERS].revents && !take_order(supervisor)) break;
        if (watched[REQUESTS].revents) pmi_server_serve(supervisor->server);
        if (watched[CHILDREN].revents) reap_all(supervisor, child_signals);
    }
    close(child_signals);
}

int job_run(const struct job *job)
{
    struct supervisor supervisor = {
        .job = job,
        .self = getpid(),
        .server = pmi_server_create(job->size),
        .ranks = must_have(calloc((size_t)job->size, sizeof(pid_t))),
        .exec_error = mmap(NULL, sizeof(atomic_int), PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0),
        .terminate_at = NEVER,
        .kill_at = NEVER,
    };
    if (supervisor.exec_error == MAP_FAILED) err(EXIT_LAUNCHER, "cannot map memory");
    descendants_adopt();
    start_ranks(&supervisor);
    supervise(&supervisor);
    descendants_kill();
    pmi_server_destroy(supervisor.server);
    free(supervisor.ranks);
    return supervisor.status || supervisor.has_success ? supervisor.status
                                                       : supervisor.tolerated_status;
}
