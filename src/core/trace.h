/* A file of operations and messages in Chrome's trace format. Every call needs the lock, and a
 * context that has a trace. */
#pragma once

#include "core/context.h"

/* What an event is about. */
struct trace_subject {
    const char *name;
    int64_t peer;  /* in the context's numbering, or -1 */
    uint64_t tag;  /* or SINEW_ANY_TAG */
    int64_t bytes; /* or -1 */
};

/* These two suit any context. Opening does nothing unless the settings ask for a trace. */
int trace_open(struct context *context);
void trace_close(struct context *context);

/* An operation lasts until its request completes. */
COLD void trace_begin(sinew_request *request, bool blocks, struct trace_subject subject);
COLD void trace_end(sinew_request *request);

COLD void trace_instant(struct context *context, const char *category,
                        struct trace_subject subject);
