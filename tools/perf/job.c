#include "perf/job.h"

#include "util/clock.h"

#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#define FIRST_PROGRESS (2 * SECOND)
#define PROGRESS_INTERVAL (5 * SECOND)

const char *const metric_names[] = {"latency", "bandwidth",     "rate",
                                    "overlap", "sleep-overlap", "footprint"};
const char *const form_names[] = {"blocking", "nonblocking", "persistent", "streamed", "threaded"};
const char *const memory_names[] = {"malloc", "sinew"};
const char *const workload_names[] = {"equal",     "uniform", "normal",
                                      "power-law", "sparse",  "hot-spot"};

struct options options;
_Thread_local sinew_comm *world;
int rank, ranks;
int host_count;
int *host_of;

static char activity[200];
static char hang_message[400];
static int64_t started;

void job_describe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(activity, sizeof activity, format, arguments);
    va_end(arguments);
    alarm(options.timeout_seconds);
    snprintf(hang_message, sizeof hang_message,
             "sinew-perf: FAILED: %s: not finished after %ld s (see --timeout)\n", activity,
             options.timeout_seconds);
}

static void report_hang(int signal)
{
    (void)signal;
    (void)!write(STDERR_FILENO, hang_message, strlen(hang_message));
    _exit(EXIT_FAILURE);
}

void job_fail(void)
{
    errx(EXIT_FAILURE, "FAILED on rank %d: %s: %s", rank, activity, sinew_last_error());
}

void job_quit(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (rank == 0) vwarnx(format, arguments);
    va_end(arguments);
    /* A launcher would kill rank 0 before it has spoken if another rank ended first. */
    check(sinew_barrier(world, NULL));
    job_leave();
    exit(status);
}

sinew_traffic job_route(int peer)
{
    sinew_traffic route;
    check(sinew_count_traffic(world, peer, &route));
    return route;
}

const char *job_transports(void)
{
    static char text[200];
    sinew_traffic host = job_route(SINEW_HOST_RANKS), network = job_route(SINEW_NETWORK_RANKS);
    if (!network.transport) return host.transport ? host.transport : "self";
    snprintf(text, sizeof text, "%s%s (%s)", host.transport ? "shm, " : "", network.transport,
             network.device ? network.device : "no device");
    return text;
}

const char *job_shape(void)
{
    static char text[64];
    snprintf(text, sizeof text, "%d rank%s on %d host%s", ranks, ranks == 1 ? "" : "s", host_count,
             host_count == 1 ? "" : "s");
    return text;
}

bool job_join(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = report_hang}, NULL);
    job_describe("sinew_init");
    if (sinew_init(NULL, &world) != SINEW_OK) return false;
    rank = sinew_rank(world);
    ranks = sinew_size(world);
    job_describe("finding the hosts");
    int first = 0;
    while (first < rank && strcmp(job_route(first).transport, "shm") != 0) first++;
    host_of = allocate(ranks, sizeof *host_of);
    check(sinew_allgather(world, &first, host_of, sizeof first, NULL));
    for (int r = 0; r < ranks; r++) host_count += host_of[r] == r;
    started = clock_now();
    return true;
}

void job_leave(void)
{
    job_describe("sinew_finalize");
    check(sinew_finalize(world));
    alarm(0);
    free(host_of);
    finish_output(EXIT_FAILURE);
}

double largest_of_ranks(double value)
{
    check(sinew_allreduce(world, SINEW_IN_PLACE, &value, 1, SINEW_FLOAT64, SINEW_MAX, NULL));
    return value;
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

void job_show_progress(size_t done, size_t total)
{
    static int64_t next = FIRST_PROGRESS;
    int64_t elapsed = clock_now() - started;
    /* A table on a terminal shows its own progress, row by row. */
    if (rank != 0 || options.quiet || elapsed < next || done == total ||
        (!options.json && isatty(STDOUT_FILENO)))
        return;
    next = elapsed + PROGRESS_INTERVAL;
    warnx("%zu of %zu done after %ld s, up to %s", done, total, (long)(elapsed / SECOND), activity);
}
