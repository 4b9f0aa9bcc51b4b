/* Says what an operation that does not finish is waiting for. All of it needs the lock. */
#pragma once

#include "core/progress.h"
#include "core/request.h"

/* Puts it in sinew_last_error(). */
COLD void stall_explain(const sinew_request *request);

static inline bool stall_is_watched(const struct context *context, int timeout_ms)
{
    return unlikely(context->settings.stall_warning) && timeout_ms == SINEW_FOREVER;
}

/* Waits until the condition holds, and warns of `request` while that takes long. */
COLD void stall_watch(const sinew_request *request, wait_condition *holds, void *subject);

/* The first few of some ranks. Starts zeroed. */
struct suspects {
    peer_id ids[8];
    size_t count;
    bool has_more;
    char text[160];
};

void suspects_add(struct suspects *suspects, peer_id id);

/* Such as "ranks 1, 4 and 5". */
const char *suspects_text(struct suspects *suspects);
