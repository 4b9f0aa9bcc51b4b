/* The couriers that this rank plays in the bundled all-to-all. Each merges its host's sections into
 * bundles, and routes them to the same courier of other hosts, into whose arena they land. */
#pragma once

#include "coll/alltoall/bundling.h"
#include "coll/alltoall/state.h"

/* Destroying goes with creating, even where that failed. */
int couriers_create(sinew_comm *comm, struct bundled *state, struct bundling plan);
void couriers_destroy(struct bundled *state);

/* Once the neighbours have shared their sections. */
void couriers_begin(struct collective *collective);

/* True when all their bundles have landed. */
bool couriers_step(struct collective *collective);
