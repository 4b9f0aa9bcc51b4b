/* Where counters come from. */
#pragma once

#include "counters/counter.h"

#include <sys/types.h>

/* Those of this host's NICs that the options select. One host `warns` of any that are absent. */
void nics_find_counters(struct counters *counters, bool warns);

/* The perf events that the kernel allows for a process and all that it starts, as the device "os".
 */
void events_open_counters(struct counters *counters, pid_t process);
