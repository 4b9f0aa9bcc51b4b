/* How long an open trial takes. These are collective, and all ranks get the same answer. */
#pragma once

#include "perf/operation.h"

/* Seconds for one operation alone: half a round trip, an access and its flush, or a call. */
double time_latency(struct trial *trial);

/* Seconds for each of many in flight. */
double time_interval(struct trial *trial);

/* The share of an operation's time, from 0 to 1, that hides behind as long a computation. */
double time_overlap(struct trial *trial);

/* The same behind a sleep, which is like waiting for an accelerator and needs no spare core. */
double time_sleep_overlap(struct trial *trial);
