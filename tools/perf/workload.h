/* How much each rank sends to each other in an all-to-all. */
#pragma once

#include "perf/job.h"

/* NULL past the end. */
const char *workload_name(size_t index);

/* Reads options.matrix, if there is one. Collective. */
void workload_load(void);
void workload_unload(void);

/* This rank's blocks, by destination, in the workload of the options. */
void workload_fill(size_t bytes, size_t *blocks);
