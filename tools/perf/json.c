#include "common/json.h"
#include "perf/report.h"

static json_t *report, *results;

static void begin(void)
{
    results = json_array();
    report = must_allocate(json_pack("{ss si si so so}", "version", sinew_version(), "ranks", ranks,
                                     "hosts", host_count, "transports", json_text(job_transports()),
                                     "results", results));
}

static void row(const struct trial *trial, const double *figures)
{
    static const char *const keys[] = {"latency_us",      "bandwidth_mb_per_sec",  "rate_per_sec",
                                       "overlap_percent", "sleep_overlap_percent", "footprint_mb"};
    json_t *result =
        must_allocate(json_pack("{ss sI ss}", "operation", trial->operation->name, "bytes",
                                (json_int_t)trial->bytes, "memory", memory_names[trial->memory]));
    if (trial->operation->shape == COLLECTIVE || trial->form != BLOCKING)
        json_object_set_new(result, "form", json_string(form_names[trial->form]));
    if (trial->operation->shape != COLLECTIVE)
        json_object_set_new(result, "transport", json_text(job_route(trial->to).transport));
    if (workload_of(trial)) json_object_set_new(result, "workload", json_text(workload_of(trial)));
    for (int metric = 0; metric < METRICS; metric++)
        if (options.metrics[metric])
            json_object_set_new(result, keys[metric], json_real(figures[metric]));
    json_array_append_new(results, result);
}

static void end(void)
{
    json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(report);
}

const struct reporter json_reporter = {begin, NULL, row, end};
