/* The provider's turn of progress: batches, completions, and the links that have ended. */
#pragma once

#include "transport/transport.h"

int progress_poll(struct transport *transport);
bool progress_arm(struct transport *transport);

/* `attend`, for a connected fabric. */
int progress_attend_connections(struct transport *transport);

/* `attend`, for an unconnected fabric with an event queue. Its events are errors that belong to no
 * operation of ours, such as a peer's use of a stale key. */
int progress_discard_events(struct transport *transport);
