/* Completion queues: requests that report to a poller instead of being waited for. */
#pragma once

#include "core/context.h"

/* A context ends in two steps, both without its lock. After the first no queue touches it. The
 * second, once nothing touches users' buffers, gives each unfinished operation its event. */
void queues_leave(struct context *context);
void queues_abandon(struct context *context);
