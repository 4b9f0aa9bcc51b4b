/* The blocks that no algorithm relays. */
#pragma once

#include "coll/alltoall/state.h"

/* As messages, in a window that slides round the ring of ranks. Receives for blocks that are known
 * to be large do not wait for the manifest. True when all have finished. */
bool direct_step(struct alltoall *alltoall);

/* Once the manifest is complete, mends what was guessed before. */
void direct_catch_up(struct alltoall *alltoall);
