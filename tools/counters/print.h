/* A summary as a table, CSV, JSON or a Chrome trace. */
#pragma once

#include "counters/summary.h"

/* To the output, or else to standard error. */
void print_summary(json_t *summary, bool to_output);
