/* Which processors each rank may run on. */
#pragma once

#include <hwloc.h>

/* The part of the machine that this process is bound to. */
hwloc_topology_t binding_load_topology(void);

/* Gives each rank an equal run of neighbouring cores. Ranks that outnumber the cores get a hardware
 * thread each, and share those evenly. The caller frees the set. */
hwloc_cpuset_t binding_share(hwloc_topology_t topology, int rank, int size);
