/* Results as tables, or as JSON. Only rank 0 reports. */
#pragma once

#include "perf/operation.h"

struct reporter {
    void (*begin)(void);
    void (*begin_operation)(const struct trial *trial);
    /* By metric: microseconds, MB/s, operations a second, per cent and MB. */
    void (*row)(const struct trial *trial, const double *figures);
    void (*end)(void);
};

extern const struct reporter table_reporter;
extern const struct reporter json_reporter; /* with Jansson only */

/* The name of the trial's workload, or NULL if it has none. */
static inline const char *workload_of(const struct trial *trial)
{
    if (!trial->operation->takes_workload) return NULL;
    return options.matrix ? options.matrix : workload_names[trial->workload];
}
