/* ParLinNa's first stage: a rank writes its entries for some of the hosts into a free slot. */
#pragma once

#include "coll/alltoall/state.h"

/* Fills one, unless the posting thread is at it. False if there was nothing to do. */
bool parlinna_fill(struct alltoall *alltoall);

/* For the posting thread, which fills what it can without the lock. */
void parlinna_fill_ahead(struct alltoall *alltoall, bool may_wait);
