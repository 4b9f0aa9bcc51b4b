/* Finds out when all other members have left, which ends a wait for a message from any rank.
 *
 * Only a connected peer says that it is leaving. So a communicator that has had a wildcard keeps
 * one member connected: the first, round the ring, that has not left. */
#pragma once

#include "core/comm.h"

/* Starts zeroed. */
struct solitude {
    sinew_comm *comm; /* NULL until it watches */
    int distance;     /* to that member; the communicator's size once all have left */
    struct task task;
};

COLD void solitude_watch(struct solitude *solitude, sinew_comm *comm);
void solitude_note_change(struct solitude *solitude);
void solitude_close(struct solitude *solitude);

static inline bool solitude_has_come(const struct solitude *solitude)
{
    return solitude->comm && solitude->distance == solitude->comm->size && solitude->distance > 1;
}

#define fail_solitude() fail(SINEW_ERR_PEER, "every other rank has called sinew_finalize")
