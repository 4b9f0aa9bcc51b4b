#include "perf/report.h"

static void begin(void)
{
    printf("# sinew-perf %s: %s, over %s\n", sinew_version(), job_shape(), job_transports());
}

static void begin_operation(const struct trial *trial)
{
    static const char *const headings[] = {"Latency (us)", "Bandwidth (MB/s)",  "Rate (1/s)",
                                           "Overlap (%)",  "Sleep overlap (%)", "Footprint (MB)"};
    printf("\n# %s, memory from %s", trial->operation->name, memory_names[trial->memory]);
    if (trial->operation->shape == COLLECTIVE || trial->form != BLOCKING)
        printf(", %s", form_names[trial->form]);
    if (trial->operation->shape != COLLECTIVE)
        printf(", %d %s over %s", ranks / 2, ranks < 4 ? "pair" : "pairs",
               job_route(trial->to).transport);
    if (workload_of(trial)) printf(", workload %s", workload_of(trial));
    printf("\n%-10s", "# Size");
    for (int metric = 0; metric < METRICS; metric++)
        if (options.metrics[metric]) printf(" %18s", headings[metric]);
    putchar('\n');
}

static void row(const struct trial *trial, const double *figures)
{
    static const int decimals[] = {4, 2, 0, 0, 0, 1};
    printf("%-10zu", trial->bytes);
    for (int metric = 0; metric < METRICS; metric++)
        if (options.metrics[metric]) printf(" %18.*f", decimals[metric], figures[metric]);
    putchar('\n');
    fflush(stdout);
}

const struct reporter table_reporter = {begin, begin_operation, row, NULL};
