/* Failures that come with no completion: a device reports them as events of its own. */
#pragma once

#include "transport/verbs/endpoint.h"

/* Reads the events now and then, and halts the queues that they doom. */
void health_check(struct endpoint *endpoint, int64_t now);
