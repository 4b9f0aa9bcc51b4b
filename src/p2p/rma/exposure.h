/* Memory that a window or a grant opens to others, and the packets that act on it. */
#pragma once

#include "p2p/rma/state.h"

#define ANY_PEER UINT32_MAX

struct exposure {
    struct range serial; /* never used again */
    char *data;
    size_t bytes;
    unsigned access; /* of enum region_access */
    peer_id grantee;
    struct region *region; /* exactly these bytes, or NULL */
    struct area *area;     /* that they lie in, or NULL */
    bool is_served;
};

void exposures_open(struct context *context);
void exposures_close(struct context *context);

/* Takes `data`, `bytes`, `access` and `grantee` from `wanted`. With `for_nic` it tries to register
 * them; packets reach them in any case. */
int exposure_create(struct context *context, struct exposure wanted, bool for_nic,
                    struct exposure **created);

/* Has packets carried out while the application computes. */
int exposure_serve(struct context *context, struct exposure *exposure);

/* Nothing touches the memory afterwards. */
void exposure_destroy(struct context *context, struct exposure *exposure);

struct exposure *exposure_find(const struct context *context, uint64_t serial);

/* The address of `bytes` at `offset`, or NULL unless `peer` has that access to them. */
char *exposure_reach(const struct context *context, peer_id peer, uint64_t serial, unsigned access,
                     uint64_t offset, uint64_t bytes);
