/* The public call that sends an active message. */
#include "core/callback.h"
#include "p2p/active.h"
#include "p2p/send.h"

#include <stdlib.h>

static void free_copy(sinew_request *request)
{
    free(request->user);
    request_reap(request);
}

/* For a handler, which cannot wait for its buffers to be free again. */
static int send_copy(struct send *send, const struct envelope *envelope, struct buffer *content)
{
    void *copy = malloc(max_size(content->bytes, 1));
    if (!copy) {
        request_reap(&send->request);
        return fail_memory("a copy of an active message");
    }
    buffer_gather(content, 0, copy, content->bytes);
    send->request.user = copy;
    send->request.on_done = free_copy;
    send_start(send, envelope, buffer_of(copy, content->bytes), false);
    return SINEW_OK;
}

static int send_active(const struct envelope *envelope, const struct iovec *parts, size_t count,
                       sinew_request **request)
{
    struct context *context = envelope->comm->context;
    struct buffer content;
    int result = buffer_of_pieces(parts, count, false, &content);
    if (result != SINEW_OK) return result;
    if (breach_is_abort(&envelope->comm->breach)) return fail_breach(&envelope->comm->breach);
    if (envelope->rank == envelope->comm->rank) return active_post_own(envelope, &content);
    if (send_buffer_at_once(envelope, &content, request != NULL)) return SINEW_OK;

    struct send *send = pool_get(&context->p2p->sends);
    if (!send) return fail_memory("a request");
    request_init(&send->request, context, &context->p2p->sends);
    if (!request && callback_is_running(context)) return send_copy(send, envelope, &content);
    result = buffer_of_pieces(parts, count, request != NULL, &content);
    if (result == SINEW_OK)
        send_start(send, envelope, content, request != NULL);
    else
        request_complete(&send->request, result);
    return request_hand_over(&send->request, request);
}

int sinew_send_active(sinew_comm *comm, int to, uint32_t id, const void *header,
                      size_t header_bytes, const void *payload, size_t payload_bytes,
                      sinew_request **request)
{
    if (request) *request = NULL;
    int result = active_check_id(comm, id);
    if (result == SINEW_OK && !comm_has_rank(comm, to))
        result = fail_rank(comm, "the destination", to);
    if (result == SINEW_OK) result = buffer_check("header", header, header_bytes);
    if (result == SINEW_OK) result = buffer_check("payload", payload, payload_bytes);
    if (result != SINEW_OK) return result;

    struct iovec parts[2];
    size_t count = 0;
    if (header_bytes) parts[count++] = (struct iovec){(void *)header, header_bytes};
    if (payload_bytes) parts[count++] = (struct iovec){(void *)payload, payload_bytes};
    context_enter(comm->context);
    result = send_active(&(struct envelope){comm, CLASS_ACTIVE, to, id, header_bytes}, parts, count,
                         request);
    context_leave(comm->context);
    return result;
}
