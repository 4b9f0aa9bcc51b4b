#include "transport/ofi/region.h"

#include "util/hash.h"

#include <stdlib.h>

enum { KEY_ATTEMPTS = 8 };

static uint64_t access_flags(const struct fabric *fabric, unsigned access)
{
    uint64_t flags = FI_SEND | FI_RECV;
    if (fabric->info->caps & (FI_RMA | FI_ATOMIC)) flags |= FI_READ | FI_WRITE;
    if (access & (ACCESS_REMOTE_READ | ACCESS_REMOTE_ATOMIC)) flags |= FI_REMOTE_READ;
    if (access & (ACCESS_REMOTE_WRITE | ACCESS_REMOTE_ATOMIC)) flags |= FI_REMOTE_WRITE;
    return flags;
}

/* For providers that leave the choice to us. Scrambled, so that the next is not the last plus one.
 * The top bit stays clear, for all ones means FI_KEY_NOTAVAIL. */
static uint64_t fresh_key(struct fabric *fabric)
{
    size_t bytes = fabric->info->domain_attr->mr_key_size;
    size_t bits = 8 * (bytes && bytes < sizeof(uint64_t) ? bytes : sizeof(uint64_t)) - 1;
    return hash_add(0, fabric->next_key++) >> (64 - bits);
}

static int activate(struct fabric *fabric, struct fabric_region *self, unsigned access)
{
    struct region *region = &self->region;
    int status = -FI_ENOKEY;
    for (int i = 0; i < KEY_ATTEMPTS && status == -FI_ENOKEY; i++)
        status =
            fi_mr_reg(fabric->domain, region->base, region->bytes, access_flags(fabric, access), 0,
                      fresh_key(fabric), 0, &self->handle, NULL);
    if (status != 0) {
        self->handle = NULL;
        bool limited = status == -FI_ENOMEM || status == -FI_ENOSPC;
        return fail(limited ? SINEW_ERR_MEMORY : SINEW_ERR_TRANSPORT,
                    "libfabric cannot register %zu bytes: %s%s", region->bytes,
                    fi_strerror(-status),
                    limited ? "; the limit on locked memory (ulimit -l) may be too low" : "");
    }
    if (fabric_has_mr_mode(fabric, FI_MR_ENDPOINT)) {
        TRY(fi_mr_bind, self->handle, &fabric->endpoint->fid, 0);
        TRY(fi_mr_enable, self->handle);
    }

    /* Only now has an endpoint's region got its key. */
    struct remote_region remote = {
        .key = fi_mr_key(self->handle),
        .start = fabric_has_mr_mode(fabric, FI_MR_VIRT_ADDR) ? (uintptr_t)region->base : 0,
        .bytes = region->bytes};
    memcpy(region->key.bytes, &remote, sizeof remote);
    self->descriptor = fi_mr_desc(self->handle);
    return SINEW_OK;
}

int region_register(struct transport *transport, void *base, size_t bytes, unsigned access,
                    struct region **region)
{
    struct fabric_region *self = calloc(1, sizeof *self);
    if (!self) return fail_memory("a region");
    self->region = (struct region){.base = base, .bytes = bytes};
    int result = bytes ? activate(fabric_of(transport), self, access) : SINEW_OK;
    if (result == SINEW_OK)
        *region = &self->region;
    else
        region_deregister(transport, &self->region);
    return result;
}

void region_deregister(struct transport *transport, struct region *region)
{
    (void)transport;
    struct fabric_region *self = container_of(region, struct fabric_region, region);
    CLOSE(self->handle);
    free(self);
}
