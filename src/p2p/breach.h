/* Ends a communicator's operations on all its members, after an abort or a member's absence.
 *
 * A collective fails first on a rank that needs the absent member itself. That rank tells those
 * it is connected to, and a neighbour at each power of two; so does each that hears of it. */
#pragma once

#include "core/comm.h"

/* For a new communicator, which may have a member that is lost already. */
void breach_open(sinew_comm *comm);

/* Does now what progress would do. Not from a request's completion. */
void breach_flush(sinew_comm *comm);
void breach_close(sinew_comm *comm);

/* These two serve the context's peer watcher. */
void breach_note_change(sinew_comm *comm, const struct peer *peer);
void breach_note_meeting(sinew_comm *comm, struct peer *peer);

/* If a member is absent, ends the collectives from `tag` on, everywhere, and returns true. Safe
 * anywhere: their messages fail later, from progress. */
COLD bool breach_end_collectives(sinew_comm *comm, uint64_t tag);

/* Likewise, with SINEW_ERR_MISMATCH, after a disagreement that the collectives cannot get over. */
COLD void breach_dispute(sinew_comm *comm, uint64_t tag, const char *why);

packet_handler breach_on_packet;
