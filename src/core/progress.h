/* Keeping everything moving, and waiting while doing so. All of it needs the context's lock. */
#pragma once

#include "core/context.h"
#include "util/clock.h"
#include "util/error.h"

/* One turn over the transports, the backlog and the tasks. Returns how many things happened. */
int progress_turn(struct context *context);

/* Runs the transports' slow chores if they are due at `now`. Returns how many things happened. */
int progress_attend(struct context *context, int64_t now);

static inline int progress_check_timeout(int timeout_ms)
{
    if (timeout_ms >= SINEW_FOREVER) return SINEW_OK;
    return fail(SINEW_ERR_ARGUMENT, "a timeout cannot be %d ms", timeout_ms);
}

static inline int64_t progress_deadline(int timeout_ms)
{
    return timeout_ms < 0 ? NEVER : clock_now() + timeout_ms * MILLISECOND;
}

typedef bool wait_condition(void *subject);

/* Takes turns until the condition holds, releasing the lock between them. False on a timeout. */
bool progress_until(struct context *context, wait_condition *holds, void *subject, int timeout_ms);
