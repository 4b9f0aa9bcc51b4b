/* Attaches messaging to a context. */
#pragma once

#include "core/context.h"

/* After the context's transports are open, and before its first progress. */
int p2p_open(struct context *context);

/* Whether every send has finished. */
bool p2p_has_delivered(const struct context *context);

/* After the transports have closed and the communicators have gone. */
void p2p_close(struct context *context);
