/* The all-to-all in place. A slice of every block is copied out before its place is received
 * into, so that the copy stays within the scratch limit. */
#pragma once

#include "coll/alltoall/state.h"

/* The step function of such a call. */
bool in_place_step(struct collective *collective);
