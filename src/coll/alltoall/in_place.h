/* The all-to-all in place. It runs in passes, each of which copies out a slice of every block and
 * then receives into the same places, so that the copy stays within the scratch limit. */
#pragma once

#include "coll/alltoall/state.h"

/* The step function of such a call. */
bool in_place_step(struct collective *collective);
