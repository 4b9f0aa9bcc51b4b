/* Finds the ranks that a collective is waiting for. */
#pragma once

#include "coll/collective.h"

/* The collective that is running on the communicator of an unfinished one's request. */
const struct collective *stall_running(const sinew_request *request);

/* Puts in sinew_last_error() what `running`, whose call has this `name`, waits for. */
void stall_describe(const struct collective *running, const char *name,
                    const sinew_request *request);
