/* Puts into a remote stream: a courier for each rank and tag, from the first put to the end. */
#pragma once

#include "stream/state.h"

/* Their pipes fail after what has been put. */
void putters_fail(sinew_comm *comm, int result);
