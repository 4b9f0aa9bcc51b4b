/* Which network adapter a rank should use. */
#pragma once

#include <hwloc.h>
#include <stdbool.h>
#include <stddef.h>

struct nic {
    const char *name; /* the system's, such as mlx5_0 or eth0; may be NULL */
    const char *pci;  /* such as 0000:3b:00.0; may be NULL */
    void *device;     /* the caller's own */
    int distance;     /* set by sorting; only comparisons mean anything */
};

/* Puts the best first: the nearest to the cores that this thread is bound to. The ranks of a host
 * take turns among the equally near. Adapters that hwloc cannot place count as far. */
void nics_sort(struct nic *nics, size_t count, int host_rank);

/* The same for a given machine and binding. */
void nics_sort_on(hwloc_topology_t topology, hwloc_const_cpuset_t binding, struct nic *nics,
                  size_t count, int host_rank);

/* In place of hwloc_topology_load(), which leaves adapters out. */
bool topology_load_with_nics(hwloc_topology_t topology);
