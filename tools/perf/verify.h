/* Whether an operation gives the right bytes. */
#pragma once

#include "perf/operation.h"

enum { FINDING_MAX = 300 };

/* Runs an open trial once on new data, and compares the result and the bytes just beyond it. It is
 * collective, and after a failure every rank has a description in `finding`. */
bool trial_verify(struct trial *trial, char *finding);
