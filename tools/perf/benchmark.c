/* Times each operation over a sweep of sizes. */
#include "perf/modes.h"
#include "perf/report.h"
#include "perf/timing.h"
#include "perf/verify.h"

#include <malloc.h>
#include <sys/resource.h>

#define LARGEST_SIZE (4 * MIB)
#define LARGEST_BUFFER (16 * MIB) /* where it has a block for each rank */

/* Barriers in which the ranks' waiting adapts to the machine, or the first case would pay. */
enum { WARM_UPS = 128 };

static void choose_sizes(struct series *series)
{
    size_t largest = series->operation->is_per_rank ? LARGEST_BUFFER / ranks : LARGEST_SIZE;
    bool has_own_sizes = series->size_count > 0;
    for (size_t bytes = 1; !has_own_sizes && bytes <= min_size(largest, LARGEST_SIZE); bytes *= 2)
        series->sizes[series->size_count++] = bytes;
    series_round_sizes(series);
}

/* Starts the count of the peak again, without what earlier cases have freed. */
static void forget_peak_memory(void)
{
    malloc_trim(0);
    FILE *file = fopen("/proc/self/clear_refs", "we");
    if (!file || fputs("5", file) == EOF || fclose(file) != 0)
        err(EXIT_FAILURE, "cannot reset the peak of resident memory");
}

static double peak_bytes_beyond_buffers(const struct trial *trial)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    size_t buffers = (trial->send_bytes + trial->recv_bytes) * (trial->form == THREADED ? 2 : 1);
    return largest_of_ranks((double)usage.ru_maxrss * KIB - (double)buffers);
}

static void measure(struct trial *trial, double *figures)
{
    const bool *wants = options.metrics;
    if (wants[FOOTPRINT]) forget_peak_memory();
    bool is_collective = trial->operation->shape == COLLECTIVE;
    bool wants_interval = wants[BANDWIDTH] || wants[RATE];
    double latency = wants[LATENCY] || (is_collective && wants_interval) ? time_latency(trial) : 0;
    figures[LATENCY] = latency * 1e6;
    if (wants_interval) {
        int pairs = ranks / 2;
        figures[RATE] = is_collective ? 1 / latency : pairs / time_interval(trial);
        figures[BANDWIDTH] = figures[RATE] * (double)trial->moved / 1e6;
    }
    if (wants[OVERLAP]) figures[OVERLAP] = 100 * time_overlap(trial);
    if (wants[SLEEP_OVERLAP]) figures[SLEEP_OVERLAP] = 100 * time_sleep_overlap(trial);
    if (wants[FOOTPRINT]) figures[FOOTPRINT] = peak_bytes_beyond_buffers(trial) / 1e6;
}

/* The first half of the ranks pairs with the second, which launchers put on other hosts. */
static int partner(void)
{
    int half = (ranks + 1) / 2;
    if (rank >= half) return rank - half;
    return rank + half < ranks ? rank + half : rank;
}

/* Returns the number of cases. */
static size_t prepare_series(void)
{
    size_t total = 0;
    for (size_t i = 0; i < options.series_count; i++) {
        struct series *series = &options.series[i];
        const struct operation *operation = series->operation;
        if (operation->shape != COLLECTIVE && ranks < 2)
            job_refuse("%s needs two ranks or more: try sinew-run -n 2 sinew-perf",
                       operation->name);
        if (!operation_is_timed_in(operation, series->form)) series->form = BLOCKING;
        choose_sizes(series);
        total += series->size_count;
    }
    return total;
}

/* A plan, a streamed call and a flow are each set up for one root. */
static bool moves_root(const struct series *series)
{
    return options.touch && !series->has_one_root && series->operation->kind &&
           series->form != PERSISTENT && series->form != STREAMED;
}

static void run_case(struct trial *trial, double *figures)
{
    char finding[FINDING_MAX];
    trial_open(trial);
    measure(trial, figures);
    if (!trial_verify(trial, finding))
        job_quit(EXIT_FAILURE, "FAILED: %s with %s", trial->operation->name, finding);
    trial_close(trial);
}

int benchmark(void)
{
    const struct reporter *reporter = &table_reporter;
#ifdef HAVE_JANSSON
    if (options.json) reporter = &json_reporter;
#endif
    size_t done = 0, total = prepare_series();
    for (int i = 0; i < WARM_UPS; i++) check(sinew_barrier(world, NULL));
    if (rank == 0) reporter->begin();
    for (size_t i = 0; i < options.series_count; i++) {
        const struct series *series = &options.series[i];
        struct trial trial = {series->operation,        .form = series->form,
                              .memory = series->memory, .workload = series->workload,
                              .to = partner(),          .from = partner()};
        trial.moves_root = moves_root(series);
        if (rank == 0 && reporter->begin_operation) reporter->begin_operation(&trial);
        for (size_t size = 0; size < series->size_count; size++) {
            double figures[METRICS] = {0};
            trial.bytes = series->sizes[size];
            run_case(&trial, figures);
            if (rank == 0) reporter->row(&trial, figures);
            job_show_progress(++done, total);
        }
    }
    if (rank == 0 && reporter->end) reporter->end();
    return EXIT_SUCCESS;
}
