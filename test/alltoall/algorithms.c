/* Every form of all-to-all under every algorithm. Each check has a context of its own. */
#include "alltoall/forms.h"

#define TINY " scratch_limit=16K arena_size=64K receive_budget=1M"

static void try_every_form(const char *settings)
{
    world = world_open(settings);
    try_each_shape();
    try_in_place();
    try_uniform();
    try_several_in_flight();
    try_mismatches();
    try_exchanges();
    try_exchanges_in_flight();
    try_own_storage();
    try_plans();
    try_transposes();
    EXPECT_OK(sinew_finalize(world));
    world = NULL;
}

#define WITH(name, settings)                                                                       \
    ON_RANKS(name)                                                                                 \
    {                                                                                              \
        try_every_form(settings);                                                                  \
    }

WITH(defaults, NULL)
WITH(auto_bundling_nothing, "network_overhead=1 network_latency=1 progress_thread=no")
WITH(auto_bundling_everything, "network_overhead=100000000")
WITH(auto_in_steps, "alltoallv=auto:radix=2 network_overhead=100000000")
WITH(auto_in_wider_steps, "alltoallv=auto:radix=3 network_bandwidth=1000000000")
WITH(auto_in_tiny_memory, "alltoallv=auto:radix=2 network_overhead=100000000" TINY)

WITH(linear, "alltoallv=linear")
WITH(pairwise, "alltoallv=linear:window=1" TINY)

WITH(bruck, "alltoallv=bruck")
WITH(bruck_in_tiny_memory, "alltoallv=bruck" TINY)

WITH(parlogna_radix_2, "alltoallv=parlogna:radix=2")
WITH(parlogna_radix_3, "alltoallv=parlogna:radix=3,batch=1" TINY)
WITH(parlogna_radix_beyond_the_ranks, "alltoallv=parlogna:radix=64,batch=2")

WITH(parlinna_coalesced, "alltoallv=parlinna:coalesced,radix=2,batch=1")
WITH(parlinna_staggered, "alltoallv=parlinna:staggered,radix=3,batch=2")
WITH(parlinna_in_tiny_memory, "alltoallv=parlinna" TINY)

WITH(async, "alltoallv=async")
WITH(async_in_pieces, "alltoallv=async:radix=2,batch=1,pieces=3")
WITH(async_in_tiny_memory, "alltoallv=async:pieces=1 progress_thread=no" TINY)
