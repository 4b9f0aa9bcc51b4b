/* What a user can do with a send or receive that has not finished: cancel it, or ask why. */
#pragma once

#include "core/comm.h"
#include "core/stall.h"

extern const struct request_ops pending_send_ops;
extern const struct request_ops pending_receive_ops;

/* Adds the ranks that the communicator's unfinished messages of a class are waiting for. The
 * class has no wildcards. */
void pending_add_suspects(const sinew_comm *comm, enum traffic_class traffic,
                          struct suspects *suspects);
