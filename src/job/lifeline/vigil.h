/* Joins a context to the web of lifelines, through a thread that sleeps until a rank is lost.
 *
 * A job on one host has none: there, each rank has a socket to every other. */
#pragma once

#include "core/context.h"

/* All ranks call it, once their routes are open. Without the lock. */
int vigil_open(struct context *context, uint64_t secret);

/* Once the context can act on a loss. Without the lock. */
int vigil_start(struct context *context);

/* These three need the lock. The first is false while the job has yet to settle which end of a
 * broken link it loses. The second counts a rank that was lost while it finalized, too. */
bool vigil_is_settled(const struct context *context);
bool vigil_has_seen_loss(const struct context *context);
void vigil_note_that_all_have_left(struct context *context);

/* Without the lock. Unless all have left, the others find this rank lost. */
void vigil_stop(struct context *context);

/* After vigil_stop(), once no other thread takes turns. */
void vigil_close(struct context *context);
