/* Where a thread that feeds the network should run. */
#pragma once

#include <sched.h>
#include <stdbool.h>

/* The cores nearest the adapter `device`, or the first adapter if there is none of that name. The
 * calling thread's own are left out, if others remain. False if hwloc cannot tell. */
bool cores_near_nic(const char *device, cpu_set_t *cores);
