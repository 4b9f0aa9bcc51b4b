/* The roll call: which ranks share a host, and what the whole job must have in common. */
#pragma once

#include "core/context.h"
#include "transport/catalog.h"

struct roll {
    uint64_t secret;
    int host_size;
    int host_rank;
};

/* `result` is this rank's so far; `context` may be NULL only if that is a failure. Fills in the
 * context's hosts and credits. */
int roll_call(struct boot *boot, int result, struct context *context,
              const struct transport_choices *choices, struct roll *roll);
