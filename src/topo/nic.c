#include "topo/nic.h"

#include <string.h>

static hwloc_obj_t find_nic(hwloc_topology_t topology, const struct nic *nic)
{
    hwloc_obj_t found = nic->pci ? hwloc_get_pcidev_by_busidstring(topology, nic->pci) : NULL;
    if (found || !nic->name) return found;
    while ((found = hwloc_get_next_osdev(topology, found)))
        if (found->name && strcmp(found->name, nic->name) == 0) break;
    return found;
}

/* The levels between the cores and the smallest part of the machine that also holds the adapter. */
static int distance_to(hwloc_topology_t topology, hwloc_obj_t cores, const struct nic *nic)
{
    hwloc_obj_t adapter = cores ? find_nic(topology, nic) : NULL;
    if (!adapter) return cores ? cores->depth : 0;
    hwloc_obj_t home = hwloc_get_non_io_ancestor_obj(topology, adapter);
    return cores->depth - hwloc_get_common_ancestor_obj(topology, cores, home)->depth;
}

/* The rank's digit sum in base `choices`. Unlike the plain remainder, it also spreads every second
 * or fourth rank, which is what one socket gets from a launcher that alternates between them. */
static size_t turn_of(size_t host_rank, size_t choices)
{
    size_t sum = 0;
    for (; choices > 1 && host_rank; host_rank /= choices) sum += host_rank % choices;
    return sum % choices;
}

static void move_earlier(struct nic *nics, size_t from, size_t to)
{
    struct nic moved = nics[from];
    memmove(&nics[to + 1], &nics[to], (from - to) * sizeof moved);
    nics[to] = moved;
}

static void sort_by_distance(struct nic *nics, size_t count, int host_rank)
{
    for (size_t from = 1; from < count; from++) {
        size_t to = from;
        while (to > 0 && nics[to - 1].distance > nics[from].distance) to--;
        move_earlier(nics, from, to);
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && nics[end].distance == nics[first].distance) end++;
        size_t turn = turn_of((size_t)host_rank, end - first);
        for (size_t i = first + turn; i < end; i++) move_earlier(nics, i, i - turn);
    }
}

void nics_sort_on(hwloc_topology_t topology, hwloc_const_cpuset_t binding, struct nic *nics,
                  size_t count, int host_rank)
{
    hwloc_obj_t cores = hwloc_get_obj_covering_cpuset(topology, binding);
    for (size_t i = 0; i < count; i++) nics[i].distance = distance_to(topology, cores, &nics[i]);
    sort_by_distance(nics, count, host_rank);
}

bool topology_load_with_nics(hwloc_topology_t topology)
{
    /* The Linux backend finds them. This plugin, where it exists, adds only names, and leaks. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "pci");
    return hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT) == 0 &&
           hwloc_topology_load(topology) == 0;
}

void nics_sort(struct nic *nics, size_t count, int host_rank)
{
    for (size_t i = 0; i < count; i++) nics[i].distance = 0;
    if (count < 2) return; /* exploring the PCI tree is slow */

    hwloc_topology_t topology = NULL;
    hwloc_cpuset_t binding = hwloc_bitmap_alloc();
    if (binding && hwloc_topology_init(&topology) == 0 && topology_load_with_nics(topology) &&
        hwloc_get_cpubind(topology, binding, HWLOC_CPUBIND_THREAD) == 0)
        nics_sort_on(topology, binding, nics, count, host_rank);
    else
        sort_by_distance(nics, count, host_rank);
    if (topology) hwloc_topology_destroy(topology);
    hwloc_bitmap_free(binding);
}
