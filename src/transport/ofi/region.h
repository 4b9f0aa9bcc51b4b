/* Memory registration, in whichever of libfabric's modes the provider asks for. */
#pragma once

#include "transport/ofi/fabric.h"

#include <rdma/fi_domain.h>

struct fabric_region {
    struct region region;
    struct fid_mr *handle;
    void *descriptor;
};

/* What a region_key holds. */
struct remote_region {
    uint64_t key;
    uint64_t start; /* the address of its first byte, as the provider counts */
    uint64_t bytes;
};

int region_register(struct transport *transport, void *base, size_t bytes, unsigned access,
                    struct region **region);
void region_deregister(struct transport *transport, struct region *region);

static inline void *region_descriptor(const struct region *region)
{
    return region ? container_of(region, struct fabric_region, region)->descriptor : NULL;
}
