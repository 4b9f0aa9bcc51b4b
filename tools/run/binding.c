#include "run/binding.h"

#include "run/must.h"

#include <stdbool.h>
#include <stdlib.h>

hwloc_topology_t binding_load_topology(void)
{
    /* hwloc's plugins find devices, and take longer to load than a small job takes to run. */
    static const char plugins[] = "HWLOC_PLUGINS_PATH";
    bool users_choice = getenv(plugins);
    setenv(plugins, "", false);
    hwloc_topology_t topology = NULL;
    must(hwloc_topology_init(&topology), "start hwloc");
    if (!users_choice) unsetenv(plugins);

    /* The x86 backend would visit every processor to learn what Linux has already said. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_icache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_L1CACHE, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_L2CACHE, HWLOC_TYPE_FILTER_KEEP_NONE);

    static const char action[] = "find this machine's cores (--bind none does without)";
    hwloc_cpuset_t allowed = must_have(hwloc_bitmap_alloc());
    must(hwloc_topology_load(topology), action);
    must(hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD), action);
    must(hwloc_topology_restrict(topology, allowed, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS), action);
    hwloc_bitmap_free(allowed);
    return topology;
}

hwloc_cpuset_t binding_share(hwloc_topology_t topology, int rank, int size)
{
    bool cores_suffice = size <= hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE);
    hwloc_obj_type_t unit = cores_suffice ? HWLOC_OBJ_CORE : HWLOC_OBJ_PU;
    int units = hwloc_get_nbobjs_by_type(topology, unit);
    int first = (int)((long long)rank * units / size);
    int count = cores_suffice ? units / size : 1;

    hwloc_cpuset_t share = must_have(hwloc_bitmap_alloc());
    for (int i = first; i < first + count; i++)
        hwloc_bitmap_or(share, share, hwloc_get_obj_by_type(topology, unit, (unsigned)i)->cpuset);
    return share;
}
