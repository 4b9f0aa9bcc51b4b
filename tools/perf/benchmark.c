/* Times each operation over a sweep of sizes. */
#include "perf/modes.h"
#include "perf/report.h"
#include "perf/timing.h"

#define LARGEST_SIZE (4 * MIB)
#define LARGEST_BUFFER (16 * MIB) /* where it has a block for each rank */

static size_t sizes_for(const struct operation *operation, size_t *sizes)
{
    if (options.size_count)
        return operation_sizes(operation, options.sizes, options.size_count, sizes);
    size_t sweep[MAX_SIZES], count = 0;
    size_t largest = operation->is_per_rank ? LARGEST_BUFFER / ranks : LARGEST_SIZE;
    for (size_t bytes = 1; bytes <= min_size(largest, LARGEST_SIZE); bytes *= 2)
        sweep[count++] = bytes;
    return operation_sizes(operation, sweep, count, sizes);
}

static void measure(struct trial *trial, double *figures)
{
    const bool *wants = options.metrics;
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
}

/* The first half of the ranks pairs with the second, which launchers put on other hosts. */
static int partner(void)
{
    int half = (ranks + 1) / 2;
    if (rank >= half) return rank - half;
    return rank + half < ranks ? rank + half : rank;
}

static size_t check_operations(void)
{
    size_t sizes[MAX_SIZES], total = 0;
    for (size_t i = 0; i < options.operation_count; i++) {
        const struct operation *operation = options.operations[i];
        if (operation->shape != COLLECTIVE && ranks < 2)
            job_refuse("%s needs two ranks or more: try sinew-run -n 2 sinew-perf",
                       operation->name);
        total += sizes_for(operation, sizes);
    }
    return total;
}

int benchmark(void)
{
    const struct reporter *reporter = &table_reporter;
#ifdef HAVE_JANSSON
    if (options.json) reporter = &json_reporter;
#endif
    size_t done = 0, total = check_operations();
    if (rank == 0) reporter->begin();
    for (size_t i = 0; i < options.operation_count; i++) {
        const struct operation *operation = options.operations[i];
        struct trial trial = {.operation = operation, .memory = options.memory};
        trial.to = trial.from = partner();
        if (operation->shape == COLLECTIVE && operation_has_form(operation, options.form))
            trial.form = options.form;
        if (rank == 0 && reporter->begin_operation) reporter->begin_operation(&trial);
        size_t sizes[MAX_SIZES], count = sizes_for(operation, sizes);
        for (size_t size = 0; size < count; size++) {
            double figures[METRICS] = {0};
            trial.bytes = sizes[size];
            trial_open(&trial);
            measure(&trial, figures);
            trial_close(&trial);
            if (rank == 0) reporter->row(&trial, figures);
            job_show_progress(++done, total);
        }
    }
    if (rank == 0 && reporter->end) reporter->end();
    return EXIT_SUCCESS;
}
