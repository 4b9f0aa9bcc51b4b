/* Measures the cost model's inputs, and writes them as a settings file. */
#include "perf/modes.h"
#include "perf/timing.h"
#include "util/clock.h"
#include "util/settings_file.h"

#include <math.h>
#include <sched.h>
#include <sys/stat.h>

#define ARRIVAL_TIME (2 * MILLISECOND)
#define COPIED (4 * MIB)

enum { SMALL = 8, BURST = 16, BURSTS = 31 };

enum input { NETWORK_LATENCY, NETWORK_OVERHEAD, NETWORK_BANDWIDTH, COPY_BANDWIDTH, INPUTS };

static const struct {
    const char *setting;
    const char *meaning;
} inputs[] = {
    {"network_latency", "nanoseconds for a small message, one way"},
    {"network_overhead", "the processor's nanoseconds for a message, at both ends together"},
    {"network_bandwidth", "bytes per second between two hosts"},
    {"copy_bandwidth", "bytes per second that a core copies from beyond its own cache"},
};

/* Pairs up to `most` ranks of the first host with those of the second, or on one host its halves.
 */
static int partner(int most)
{
    int second = 1;
    while (second < ranks && host_of[second] == 0) second++;
    int a = 0, b = host_count > 1 ? second : (ranks + 1) / 2;
    for (int pairs = 0; pairs < most && a < ranks && b < ranks; pairs++) {
        if (rank == a || rank == b) return a + b - rank;
        do a++;
        while (a < ranks && host_of[a] != 0);
        do b++;
        while (b < ranks && host_count > 1 && host_of[b] != second);
    }
    return rank;
}

/* The receiver starts its clock only once the messages are there, so nobody's waiting counts. */
static double time_overhead(struct trial *trial)
{
    double seconds[BURSTS];
    for (int burst = 0; burst < BURSTS; burst++) {
        check(sinew_barrier(world, NULL));
        int64_t start = clock_now() + ARRIVAL_TIME * (rank < trial->to ? 1 : 2);
        while (rank != trial->to && clock_now() < start) sched_yield();
        start = clock_now();
        for (int i = 0; i < BURST && rank != trial->to; i++)
            check(rank < trial->to ? trial->operation->post(trial, NULL)
                                   : trial->operation->receive(trial, NULL));
        seconds[burst] = rank == trial->to ? 0 : (double)(clock_now() - start) / SECOND / BURST;
        check(sinew_allreduce(world, SINEW_IN_PLACE, &seconds[burst], 1, SINEW_FLOAT64, SINEW_SUM,
                              NULL));
    }
    return median(seconds, BURSTS);
}

static double time_copy(void)
{
    double seconds[BURSTS];
    char *buffer = memset(allocate(2, COPIED), 1, 2 * COPIED);
    for (int i = 0; i < BURSTS; i++) {
        int64_t start = clock_now();
        memcpy(buffer, buffer + COPIED, COPIED);
        __asm__ volatile("" : : "r"(buffer) : "memory");
        seconds[i] = (double)(clock_now() - start) / SECOND;
    }
    free(buffer);
    return median(seconds, BURSTS);
}

static void measure(double *values)
{
    struct trial trial = {.operation = messages, .bytes = SMALL};
    trial.to = trial.from = partner(1);
    trial_open(&trial);
    values[NETWORK_LATENCY] = time_latency(&trial) * SECOND;
    values[NETWORK_OVERHEAD] = time_overhead(&trial) * SECOND;
    trial_close(&trial);

    /* One pair may not fill a link. */
    trial.to = trial.from = partner(ranks);
    trial.bytes = MIB;
    double pairs = rank < trial.to;
    check(sinew_allreduce(world, SINEW_IN_PLACE, &pairs, 1, SINEW_FLOAT64, SINEW_SUM, NULL));
    trial_open(&trial);
    values[NETWORK_BANDWIDTH] = pairs * (double)trial.bytes / time_interval(&trial);
    trial_close(&trial);
    if (rank == 0) values[COPY_BANDWIDTH] = COPIED / time_copy();
}

static bool is_tuned(const char *line)
{
    bool is = strncmp(line, "version", strlen("version")) == 0;
    for (int i = 0; i < INPUTS; i++)
        is |= strncmp(line, inputs[i].setting, strlen(inputs[i].setting)) == 0;
    return is;
}

/* Only an earlier tuning is replaced. */
static bool would_lose_something(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode)) return false;
    struct text text;
    bool would = text_open(path, MIB, &text) != NULL;
    for (const char *line = NULL; (line = text_next_line(&text));) would |= !is_tuned(line);
    text_close(&text);
    return would;
}

static void write_settings(FILE *file, const double *values)
{
    fprintf(file, "# Written by sinew-perf --tune %s, with %s, over %s.\n", sinew_version(),
            job_shape(), job_transports());
    fprintf(file, "# To use it, set SINEW_SETTINGS_FILE to its path.\nversion = %d\n",
            SETTINGS_FILE_VERSION);
    for (int i = 0; i < INPUTS; i++)
        fprintf(file, "\n# %s\n%s = %.0f\n", inputs[i].meaning, inputs[i].setting,
                fmax(values[i], 1));
}

int tune(void)
{
    const char *path = options.tuned_file;
    if (ranks < 2) job_refuse("--tune needs two ranks or more, best on two hosts");
    if (largest_of_ranks(rank == 0 && path && would_lose_something(path)) > 0)
        job_refuse("%s holds more than an earlier tuning, so it stays; name another file", path);
    double values[INPUTS];
    measure(values);
    if (rank != 0) return EXIT_SUCCESS;

    if (host_count == 1)
        warnx("these are the figures of shared memory; for jobs on several hosts, tune on two");
    FILE *file = path ? fopen(path, "we") : NULL;
    if (file) write_settings(file, values);
    if (file && fclose(file) == 0) {
        printf("Wrote %s. To use it, set SINEW_SETTINGS_FILE to its path.\n", path);
        return EXIT_SUCCESS;
    }
    if (path) warn("cannot write %s, so the settings go to standard output", path);
    write_settings(stdout, values);
    return path ? EXIT_FAILURE : EXIT_SUCCESS;
}
