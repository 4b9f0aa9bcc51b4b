/* sinew-run: starts a job's ranks on this host.
 *
 * It is two processes. This one, which the user sees, relays output and signals. Its child, the
 * supervisor, is the ranks' parent. So a slow reader of the output never holds up the supervisor,
 * and if either process is killed, the other is there to end the job. */
#include "common/cli.h"
#include "run/descendants.h"
#include "run/job.h"
#include "run/must.h"
#include "run/output.h"
#include "util/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    DEFAULT_GRACE_SECONDS = 5,
    MAX_GRACE_SECONDS = 24 * 60 * 60,
    FILES_PER_RANK = 4, /* both ends of two pipes */
    SPARE_FILES = 32,
};

static const char usage[] =
    "Usage: sinew-run -n RANKS [OPTION]... PROGRAM [ARGUMENT]...\n"
    "Starts a job on this host. When a rank fails, the others are stopped.\n"
    "\n"
    "  -n, --ranks RANKS  how many processes to start\n"
    "  --bind core|none   give each rank its own share of the cores (default), or do not\n"
    "  --grace SECONDS    from asking ranks to stop until killing them (default 5)\n"
    "  --keep-going       when a rank fails, let the others run on\n"
    "  --help             print this\n"
    "  --version          print the version\n"
    "\n"
    "The exit status is that of the first rank to fail, or 128 plus the signal that killed it;\n"
    "125 if sinew-run itself fails; 126 if PROGRAM cannot be run; 127 if it is not found.\n"
    "With --keep-going, ranks that a signal killed do not count if any other succeeds.\n";

/* ---- Arguments ------------------------------------------------------------------------------- */

static _Noreturn void print_and_exit(const char *text)
{
    fputs(text, stdout);
    finish_output(EXIT_LAUNCHER);
    exit(EXIT_SUCCESS);
}

static void parse_arguments(int argc, char **argv, struct job *job)
{
    static const struct option options[] = {
        {"ranks", required_argument, NULL, 'n'},
        {"bind", required_argument, NULL, 'b'},
        {"grace", required_argument, NULL, 'g'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {"keep-going", no_argument, NULL, 'k'},
        {0},
    };
    argv[0] = program_invocation_short_name; /* for getopt's messages */
    for (int option; (option = getopt_long(argc, argv, "+n:h", options, NULL)) != -1;)
        switch (option) {
        case 'n':
            job->size = (int)option_number(EXIT_LAUNCHER, "-n, the number of ranks,", 1, INT_MAX);
            break;
        case 'b':
            job->bind = strcmp(optarg, "core") == 0;
            if (!job->bind && strcmp(optarg, "none") != 0)
                errx(EXIT_LAUNCHER, "--bind takes core or none, not \"%s\"", optarg);
            break;
        case 'g':
            job->grace_seconds = (int)option_number(EXIT_LAUNCHER, "--grace, in whole seconds,", 0,
                                                    MAX_GRACE_SECONDS);
            break;
        case 'k':
            job->keeps_going = true;
            break;
        case 'h':
            print_and_exit(usage);
        case 'v':
            print_and_exit("sinew-run (Sinew) " PACKAGE_VERSION "\n");
        default:
            errx(EXIT_LAUNCHER, "see --help");
        }
    if (job->size == 0) errx(EXIT_LAUNCHER, "say how many ranks to start, with -n; see --help");
    if (optind == argc) errx(EXIT_LAUNCHER, "name a program to run; see --help");
    job->command = argv + optind;
}

/* ---- Descriptors ----------------------------------------------------------------------------- */

/* Otherwise a pipe could take the number of one that is closed. */
static void open_standard_descriptors(void)
{
    int fd = 0;
    do fd = must(open("/dev/null", O_RDWR), "open /dev/null");
    while (fd <= STDERR_FILENO);
    close(fd);
}

static void raise_file_limit(struct job *job)
{
    must(getrlimit(RLIMIT_NOFILE, &job->file_limit), "read the limit on open files");
    rlim_t most = job->file_limit.rlim_max;
    rlim_t needed = (rlim_t)job->size * FILES_PER_RANK + SPARE_FILES;
    if (needed > most)
        errx(EXIT_LAUNCHER, "%d ranks need %lu open files, but the limit (ulimit -Hn) is %lu",
             job->size, (unsigned long)needed, (unsigned long)most);
    must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most}), "raise the limit on open files");
}

/* Ranks write to a terminal themselves: stdio then sends it whole lines, promptly. */
static int open_rank_output(struct output *output, int destination)
{
    if (!isatty(destination)) return output_add_source(output, destination);
    return must(fcntl(destination, F_DUPFD_CLOEXEC, 0), "share the terminal");
}

/* ---- Signals --------------------------------------------------------------------------------- */

/* Signals are handled, not polled for, because this process may be blocked writing output. */
static int order_pipe;
static unsigned patience_seconds;
static volatile sig_atomic_t ending_signal;

static void pass_signal_on(int signal, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    bool typed = info->si_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
    struct order order = {.signal = signal, .ranks_have_it = typed};
    (void)!write(order_pipe, &order, sizeof order);
    if (signal_ends_job(signal) && !ending_signal) {
        ending_signal = signal;
        alarm(patience_seconds);
    }
    errno = saved_errno;
}

/* The ranks are dead by now, so what holds this process up is output that nobody reads. */
static void give_up(int signal)
{
    _exit(EXIT_SIGNAL_BASE + (ending_signal ? ending_signal : signal));
}

static void handle_signals(const struct job *job, int orders)
{
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    order_pipe = orders;
    patience_seconds = (unsigned)job->grace_seconds + DEFAULT_GRACE_SECONDS;
    struct sigaction action = {.sa_sigaction = pass_signal_on, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        struct sigaction inherited;
        sigaction(passed_on[i], NULL, &inherited);
        if (inherited.sa_handler != SIG_IGN) sigaction(passed_on[i], &action, NULL);
    }
    signal(SIGALRM, give_up);
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_SETMASK, &job->signal_mask, NULL);
}

/* ---- The two processes ----------------------------------------------------------------------- */

static pid_t start_supervisor(struct job *job, struct output *output)
{
    int messages = output_add_source(output, STDERR_FILENO);
    job->outputs = must_have(calloc((size_t)job->size, sizeof *job->outputs));
    for (int rank = 0; rank < job->size; rank++) {
        job->outputs[rank][0] = open_rank_output(output, STDOUT_FILENO);
        job->outputs[rank][1] = open_rank_output(output, STDERR_FILENO);
    }
    int orders[2];
    must(pipe2(orders, O_CLOEXEC | O_NONBLOCK), "make a pipe");
    job->orders = orders[0];

    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &job->signal_mask);
    signal(SIGCHLD, SIG_DFL);
    pid_t supervisor = must(fork(), "start a process");
    if (supervisor == 0) {
        output_abandon(output);
        close(orders[1]);
        /* Its messages then follow the ranks' last words, and do not tear their lines. */
        must(dup2(messages, STDERR_FILENO), "redirect messages");
        exit(job_run(job));
    }

    close(messages);
    close(orders[0]);
    for (int rank = 0; rank < job->size; rank++) {
        close(job->outputs[rank][0]);
        close(job->outputs[rank][1]);
    }
    free(job->outputs);
    handle_signals(job, orders[1]);
    return supervisor;
}

int main(int argc, char **argv)
{
    struct job job = {.bind = true, .grace_seconds = DEFAULT_GRACE_SECONDS};
    parse_arguments(argc, argv, &job);
    open_standard_descriptors();
    raise_file_limit(&job);
    /* A shell that execs this program can leave it children, which are not the job's. */
    bool owns_descendants = !descendants_exist();
    if (owns_descendants) descendants_adopt();

    struct output *output = output_create(2 * job.size + 1);
    pid_t supervisor = start_supervisor(&job, output);
    output_relay(output);
    int how = 0;
    must(waitpid(supervisor, &how, 0), "wait for the job");
    if (owns_descendants) descendants_kill();
    if (!output_finish(output)) return EXIT_LAUNCHER;
    if (WIFEXITED(how)) return WEXITSTATUS(how);
    errx(EXIT_LAUNCHER, "the job's supervisor was killed by signal %d", WTERMSIG(how));
}
