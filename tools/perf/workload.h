/* How much each rank sends to each other in an all-to-all. */
#pragma once

#include "perf/job.h"

/* Reads options.matrix, if there is one. Collective. */
void workload_load(void);
void workload_unload(void);

/* This rank's blocks, by destination. The matrix overrides the workload. */
void workload_fill(enum workload workload, size_t bytes, size_t *blocks);
