#include "core/request.h"

#include "core/stall.h"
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
    list_init(&context->seats);
    list_init(&context->queued);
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

const char *request_failure_text(const sinew_request *request)
{
    return request->failure ? request->failure->text : sinew_strerror(request->result);
}

static void free_text(sinew_request *request)
{
    if (request->failure) list_remove(&request->failure->link);
    free(request->failure);
    request->failure = NULL;
}

void request_forget_failure(sinew_request *request)
{
    free_text(request);
    request->result = SINEW_OK;
}

void request_report_failure(sinew_request *request)
{
    sinew_private_describe("%s", request_failure_text(request));
    free_text(request);
}

static bool is_done(void *request)
{
    return ((sinew_request *)request)->done;
}

bool request_await(sinew_request *request, int timeout_ms)
{
    request->awaited = true;
    if (stall_is_watched(request->context, timeout_ms)) stall_watch(request, is_done, request);
    return progress_until(request->context, is_done, request, timeout_ms);
}
