/* Reads the completion queue. */
#pragma once

#include "transport/ofi/fabric.h"

/* Finishes the operations that have completed, and returns how many. */
int completions_finish(struct fabric *fabric);

/* For where upcalls are not allowed: adds to `fabric->completed`, and finishes nothing. Returns
 * whether anything is now waiting to be finished. */
bool completions_read_ahead(struct fabric *fabric);
