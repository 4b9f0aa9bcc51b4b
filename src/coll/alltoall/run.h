/* Runs one all-to-all from its first stage to its last. */
#pragma once

#include "coll/alltoall/state.h"

/* Readies `alltoall` for an exchange of its blocks, which are spelt out. Its `stage` does the rest.
 */
void run_ready(struct alltoall *alltoall);
