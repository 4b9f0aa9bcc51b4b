/* The one place that builds a communicator's layers and takes them apart. All needs the lock. */
#pragma once

#include "core/comm.h"

/* As comm_create(). Involves no other process, and leaves nothing after a failure. */
int layers_build(struct context *context, const peer_id *members, int size, sinew_comm **built);

/* Lets go of what needs the transports, and tells the peers that wait for that. */
void layers_detach(sinew_comm *comm);

/* After layers_detach(), and at the context's end after context_disconnect(). */
void layers_destroy(sinew_comm *comm);
