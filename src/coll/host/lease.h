/* Parts of this rank's shared segment, lent to a communicator. A part serves again once this rank
 * and each neighbour that could read it have let go of it, so freeing waits for nobody. */
#pragma once

#include "core/comm.h"

struct lease;

void leases_open(struct context *context);
void leases_close(struct context *context);

/* For the communicator's ranks on this host. The contents are undefined. NULL without room. */
struct lease *lease_take(const sinew_comm *comm, size_t bytes, size_t *offset);

/* This rank has let go of its own lease, or of the one that `owner` has at `offset`. */
void lease_end(struct lease *lease);
void lease_release(struct peer *owner, uint64_t offset);
