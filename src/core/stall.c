#include "core/stall.h"

#include <limits.h>
#include <stdio.h>

void stall_explain(const sinew_request *request)
{
    if (!request || request->done)
        sinew_private_describe("the operation has finished");
    else if (request->ops && request->ops->explain)
        request->ops->explain(request);
    else
        sinew_private_describe("the operation has not finished yet");
}

const char *sinew_explain(const sinew_request *request)
{
    if (request) context_enter(request->context);
    stall_explain(request);
    if (request) context_leave(request->context);
    return sinew_last_error();
}

/* Each warning comes after twice the wait of the one before. */
void stall_watch(const sinew_request *request, wait_condition *holds, void *subject)
{
    struct context *context = request->context;
    for (size_t waited = 0, seconds = context->settings.stall_warning;; seconds = waited) {
        seconds = min_size(seconds, INT_MAX / 1000);
        if (progress_until(context, holds, subject, (int)seconds * 1000)) return;
        waited += seconds;
        stall_explain(request);
        warning("rank %u has waited %zu s: %s", context->self, waited, sinew_last_error());
    }
}

void suspects_add(struct suspects *suspects, peer_id id)
{
    size_t place = 0;
    while (place < suspects->count && suspects->ids[place] < id) place++;
    if (place < suspects->count && suspects->ids[place] == id) return;
    if (suspects->count == COUNT_OF(suspects->ids)) {
        suspects->has_more = true;
        return;
    }
    memmove(suspects->ids + place + 1, suspects->ids + place,
            (suspects->count++ - place) * sizeof id);
    suspects->ids[place] = id;
}

const char *suspects_text(struct suspects *suspects)
{
    if (!suspects->count) return "the other ranks";
    char *text = stpcpy(suspects->text, suspects->count > 1 ? "ranks" : "rank");
    for (size_t i = 0; i < suspects->count; i++) {
        bool is_last = i + 1 == suspects->count && !suspects->has_more;
        text += sprintf(text, "%s %u", i == 0 ? "" : is_last ? " and" : ",", suspects->ids[i]);
    }
    if (suspects->has_more) stpcpy(text, " and others");
    return suspects->text;
}
