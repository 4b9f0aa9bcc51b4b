#include "core/request.h"

#include "core/progress.h"
#include "util/clock.h"
#include "util/error.h"

#include <stdlib.h>

struct failure {
    struct list link;
    char text[];
};

void requests_open(struct context *context)
{
    pool_init(&context->requests, sizeof(sinew_request));
    list_init(&context->failures);
}

void requests_close(struct context *context)
{
    list_for_each (item, &context->failures) free(container_of(item, struct failure, link));
    pool_destroy(&context->requests);
}

void request_note_failure(sinew_request *request, int result)
{
    if (request->result != SINEW_OK) return;
    request->result = result;
    size_t bytes = strlen(sinew_last_error()) + 1;
    request->failure = malloc(sizeof *request->failure + bytes);
    if (!request->failure) return;
    memcpy(request->failure->text, sinew_last_error(), bytes);
    list_append(&request->context->failures, &request->failure->link);
}

void request_report_failure(sinew_request *request)
{
    struct failure *failure = request->failure;
    sinew_private_describe("%s", failure ? failure->text : sinew_strerror(request->result));
    if (failure) list_remove(&failure->link);
    free(failure);
}

static bool is_done(void *request)
{
    return ((sinew_request *)request)->done;
}

bool request_await(sinew_request *request, int timeout_ms)
{
    request->awaited = true;
    return progress_until(request->context, is_done, request, timeout_ms);
}

int sinew_wait(sinew_request **request, int timeout_ms)
{
    if (!request) return fail(SINEW_ERR_ARGUMENT, "the pointer to the request is NULL");
    return sinew_wait_all(request, 1, NULL, timeout_ms);
}

/* Some of the requests of a sinew_wait_all(): those of one context. */
struct batch {
    struct context *context;
    sinew_request **requests;
    size_t count; /* those from here on are done */
};

static bool belongs(const struct batch *batch, size_t index)
{
    return batch->requests[index] && batch->requests[index]->context == batch->context;
}

/* Backwards, because requests tend to finish in order: then progress runs through to the last. */
static bool is_batch_done(void *subject)
{
    struct batch *batch = subject;
    for (; batch->count > 0; batch->count--) {
        if (!belongs(batch, batch->count - 1)) continue;
        sinew_request *request = batch->requests[batch->count - 1];
        request->awaited = true;
        if (!request->done) return false;
    }
    return true;
}

/* The outcome so far. The text is kept because further progress may describe other failures. */
struct verdict {
    int result;
    size_t index;
    char text[ERROR_TEXT_MAX];
};

static void wait_for_batch(struct batch all, int *results, int timeout_ms, struct verdict *verdict)
{
    struct batch pending = all;
    context_enter(all.context);
    progress_until(all.context, is_batch_done, &pending, timeout_ms);
    for (size_t i = 0; i < all.count; i++) {
        if (!belongs(&all, i) || !all.requests[i]->done) continue;
        int result = request_reap(all.requests[i]);
        all.requests[i] = NULL;
        if (results) results[i] = result;
        if (unlikely(result != SINEW_OK) && i < verdict->index) {
            verdict->result = result;
            verdict->index = i;
            memcpy(verdict->text, sinew_last_error(), sizeof verdict->text);
        }
    }
    context_leave(all.context);
}

/* Gives each context a turn, in the order of their addresses. Returns how many there are. */
static int wait_for_each_context(struct batch batch, int *results, int timeout_ms,
                                 struct verdict *verdict)
{
    int contexts = 0;
    for (uintptr_t done = 0;; contexts++) {
        bool several = contexts > 0;
        batch.context = NULL;
        for (size_t i = 0; i < batch.count; i++) {
            struct context *context = batch.requests[i] ? batch.requests[i]->context : NULL;
            if ((uintptr_t)context <= done || context == batch.context) continue;
            several |= batch.context != NULL;
            if (!batch.context || (uintptr_t)context < (uintptr_t)batch.context)
                batch.context = context;
        }
        if (!batch.context) return contexts;
        /* One context's operation may depend on another's moving, so none gets the whole wait. */
        wait_for_batch(batch, results, several && timeout_ms != 0 ? 1 : timeout_ms, verdict);
        if (!several) return 1;
        done = (uintptr_t)batch.context;
    }
}

int sinew_wait_all(sinew_request **requests, size_t count, int *results, int timeout_ms)
{
    if (!requests && count) return fail(SINEW_ERR_ARGUMENT, "the array of requests is NULL");
    if (progress_check_timeout(timeout_ms) != SINEW_OK) return SINEW_ERR_ARGUMENT;
    for (size_t i = 0; results && i < count; i++)
        results[i] = requests[i] ? SINEW_ERR_TIMEOUT : SINEW_OK;

    struct verdict verdict;
    verdict.result = SINEW_OK;
    verdict.index = count;
    struct batch batch = {.requests = requests, .count = count};
    int64_t deadline = timeout_ms > 0 ? clock_now() + timeout_ms * MILLISECOND : 0;
    while (wait_for_each_context(batch, results, timeout_ms, &verdict) > 1 && timeout_ms != 0) {
        if (timeout_ms == SINEW_FOREVER) continue;
        int64_t left = deadline - clock_now();
        timeout_ms = left > 0 ? (int)(left / MILLISECOND) + 1 : 0;
    }

    if (verdict.result != SINEW_OK) return fail(verdict.result, "%s", verdict.text);
    for (size_t i = 0; timeout_ms != SINEW_FOREVER && i < count; i++)
        if (requests[i]) return fail(SINEW_ERR_TIMEOUT, "the operation has not finished yet");
    return SINEW_OK;
}
