#include "p2p/pending.h"

#include "p2p/arrival.h"
#include "p2p/send.h"

static void cancel_send(sinew_request *request)
{
    send_cancel(container_of(request, struct send, request));
}

/* Collectives never cancel theirs, so it is a tagged one. */
static void cancel_receive(sinew_request *request)
{
    struct receive *receive = container_of(request, struct receive, request);
    if (!receive->comm) return;
    match_remove(&receive->comm->matchers[CLASS_TAGGED].receives, &receive->entry);
    receive_fail(receive, fail(SINEW_ERR_CANCELLED, "the receive was cancelled"));
}

const struct request_ops pending_send_ops = {.cancel = cancel_send};
const struct request_ops pending_receive_ops = {.cancel = cancel_receive};

int sinew_cancel(sinew_request *request)
{
    if (!request) return SINEW_OK;
    struct context *context = request->context;
    context_enter(context);
    request_cancel(request);
    context_leave(context);
    return SINEW_OK;
}
