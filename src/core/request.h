/* An operation's outcome, and the waiting for it. Operations embed a request as their first member.
 */
#pragma once

#include "core/service.h"
#include "core/trace.h"

/* What can be done with an operation while it waits. Either may be NULL. */
struct request_ops {
    /* May complete the request, now or later. */
    void (*cancel)(sinew_request *request);
    /* Puts what it is waiting for in sinew_last_error(). */
    void (*explain)(const sinew_request *request);
};

struct sinew_request {
    void *user; /* first, so that reaping overwrites nothing else */
    /* For operations that nobody waits for, such as those of a queue. It may reap them. */
    void (*on_done)(sinew_request *request);
    struct context *context;
    const struct request_ops *ops; /* may be NULL */
    struct pool *pool;             /* that it returns to; NULL on a stack */
    struct failure *failure;
    int result;
    bool done;
    bool awaited;
    bool is_traced;
};

void requests_open(struct context *context);
void requests_close(struct context *context);

static inline void request_init(sinew_request *request, struct context *context, struct pool *pool)
{
    *request = (sinew_request){.context = context, .pool = pool};
}

/* Keeps sinew_last_error() for the thread that will wait, unless an earlier failure is kept. */
COLD void request_note_failure(sinew_request *request, int result);

static inline void request_complete(sinew_request *request, int result)
{
    if (unlikely(result != SINEW_OK)) request_note_failure(request, result);
    if (unlikely(request->is_traced)) trace_end(request);
    request->done = true;
    request->context->satisfied |= request->awaited;
    if (request->on_done) request->on_done(request);
}

/* Makes way for a better account of it. */
COLD void request_forget_failure(sinew_request *request);

const char *request_failure_text(const sinew_request *request);
COLD void request_report_failure(sinew_request *request);

/* Frees a finished request, and returns its result. */
static inline int request_reap(sinew_request *request)
{
    int result = request->result;
    if (unlikely(result != SINEW_OK)) request_report_failure(request);
    if (request->pool) pool_put(request->pool, request);
    return result;
}

/* Harmless if it is too late, or if the operation cannot be cancelled. */
static inline void request_cancel(sinew_request *request)
{
    if (!request->done && request->ops && request->ops->cancel) request->ops->cancel(request);
}

/* False on a timeout. */
bool request_await(sinew_request *request, int timeout_ms);

/* Ends the call that began an operation: blocks if `handle` is NULL, else hands over the request.
 */
static inline int request_hand_over(sinew_request *request, sinew_request **handle)
{
    if (!request->done) {
        if (handle) {
            *handle = request;
            if (unlikely(request->context->offers_thread))
                service_take_on_requests(request->context);
            return SINEW_OK;
        }
        request_await(request, SINEW_FOREVER);
    }
    return request_reap(request);
}
