/* SINEW_MPI_REPORT: how many calls of each collective were taken, and how many passed on. */
#pragma once

#include "mpi/calls.h"
#include "util/compiler.h"

#include <stdbool.h>

#define NUMBER_CALL(name, ...) CALL_##name,
enum call { COLLECTIVES(NUMBER_CALL) CALLS };

extern bool reporting __attribute__((visibility("hidden")));

void report_open(int rank);
void report_add(enum call call, bool taken);
void report_print(void);

static inline void report_count(enum call call, bool taken)
{
    if (unlikely(reporting)) report_add(call, taken);
}
