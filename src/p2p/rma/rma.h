/* Attaches one-sided communication to a context. */
#pragma once

#include "core/context.h"

int rma_open(struct context *context);

/* Whether every operation that this process began has finished. */
bool rma_is_idle(const struct context *context);

/* Ends all windows and grants. After the last progress, and before the transports close. */
void rma_close(struct context *context);
