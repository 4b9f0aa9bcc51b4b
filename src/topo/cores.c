#include "topo/cores.h"

#include "topo/nic.h"

#include <hwloc/glibc-sched.h>
#include <string.h>

static hwloc_const_cpuset_t near_nic(hwloc_topology_t topology, const char *device)
{
    hwloc_obj_t best = NULL;
    for (hwloc_obj_t nic = NULL; (nic = hwloc_get_next_osdev(topology, nic));) {
        bool is_nic = nic->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK ||
                      nic->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS;
        if (is_nic && (!best || (nic->name && strcmp(nic->name, device) == 0))) best = nic;
    }
    return best ? hwloc_get_non_io_ancestor_obj(topology, best)->cpuset
                : hwloc_topology_get_allowed_cpuset(topology);
}

bool cores_near_nic(const char *device, cpu_set_t *cores)
{
    hwloc_topology_t topology = NULL;
    hwloc_cpuset_t spare = hwloc_bitmap_alloc();
    bool found = spare && hwloc_topology_init(&topology) == 0 &&
                 topology_load_with_nics(topology) &&
                 hwloc_get_cpubind(topology, spare, HWLOC_CPUBIND_THREAD) == 0;
    if (found) {
        hwloc_const_cpuset_t near = near_nic(topology, device);
        hwloc_bitmap_andnot(spare, near, spare);
        hwloc_cpuset_to_glibc_sched_affinity(topology, hwloc_bitmap_iszero(spare) ? near : spare,
                                             cores, sizeof *cores);
    }
    if (topology) hwloc_topology_destroy(topology);
    hwloc_bitmap_free(spare);
    return found;
}
