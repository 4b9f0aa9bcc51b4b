/* The public calls for tagged messages. */
#include "core/lookout.h"
#include "core/progress.h"
#include "p2p/address.h"
#include "p2p/arrival.h"
#include "p2p/send.h"
#include "util/error.h"

static COLD void trace_message(sinew_request *request, const char *name,
                               const struct envelope *envelope, size_t bytes)
{
    int rank = envelope->rank;
    int64_t peer = rank == SINEW_ANY_RANK ? -1 : (int64_t)comm_member(envelope->comm, rank);
    trace_begin(request, !request->pool,
                (struct trace_subject){name, peer, envelope->tag, (int64_t)bytes});
}

static __attribute__((noinline)) int send_by_request(const struct envelope *envelope,
                                                     struct buffer source, sinew_request **request)
{
    struct context *context = envelope->comm->context;
    struct send on_stack;
    struct pool *pool = request ? &context->p2p->sends : NULL;
    struct send *send = pool ? pool_get(pool) : &on_stack;
    if (unlikely(!send)) {
        buffer_release(&source);
        return fail_memory("a request");
    }
    request_init(&send->request, context, pool);
    if (unlikely(context->trace))
        trace_message(&send->request, "sinew_send", envelope, source.bytes);
    send_start(send, envelope, source, request != NULL);
    return request_hand_over(&send->request, request);
}

int sinew_send(sinew_comm *comm, int to, uint64_t tag, const void *data, size_t bytes,
               sinew_request **request)
{
    if (request) *request = NULL;
    int result = check_destination(comm, to, tag);
    if (likely(result == SINEW_OK)) result = buffer_check("send", data, bytes);
    if (unlikely(result != SINEW_OK)) return result;

    context_enter(comm->context);
    if (!send_at_once(&(struct envelope){comm, CLASS_TAGGED, to, tag, 0}, data, bytes,
                      request != NULL))
        result = send_by_request(&(struct envelope){comm, CLASS_TAGGED, to, tag, 0},
                                 buffer_of(data, bytes), request);
    context_leave(comm->context);
    return result;
}

int sinew_sendv(sinew_comm *comm, int to, uint64_t tag, const struct iovec *pieces, size_t count,
                sinew_request **request)
{
    if (request) *request = NULL;
    struct buffer source;
    int result = check_destination(comm, to, tag);
    if (result == SINEW_OK) result = buffer_of_pieces(pieces, count, false, &source);
    if (result != SINEW_OK) return result;

    struct envelope envelope = {comm, CLASS_TAGGED, to, tag, 0};
    context_enter(comm->context);
    if (!send_buffer_at_once(&envelope, &source, request != NULL)) {
        if (request) result = buffer_of_pieces(pieces, count, true, &source);
        if (result == SINEW_OK) result = send_by_request(&envelope, source, request);
    }
    context_leave(comm->context);
    return result;
}

/* `pieces` is NULL for a contiguous buffer, which is built in place: the processor would stall on
 * copying a struct that it has only just written. */
static ALWAYS_INLINE int receive_into(const struct envelope *envelope, void *data, size_t capacity,
                                      struct buffer *pieces, void **allocation,
                                      sinew_status *status, sinew_request **request)
{
    struct context *context = envelope->comm->context;
    context_enter(context);
    struct receive on_stack;
    struct pool *pool = request ? &context->p2p->receives : NULL;
    struct receive *receive = pool ? pool_get(pool) : &on_stack;
    int result = SINEW_OK;
    if (likely(receive)) {
        request_init(&receive->request, context, pool);
        receive_init_without_sink(receive, status, allocation);
        if (pieces)
            receive->sink = *pieces;
        else
            receive->sink = (struct buffer){.data = data, .bytes = capacity};
        if (unlikely(context->trace))
            trace_message(&receive->request, "sinew_recv", envelope, receive->sink.bytes);
        arrival_expect(receive, envelope);
        result = request_hand_over(&receive->request, request);
    } else {
        if (pieces) buffer_release(pieces);
        result = fail_memory("a request");
    }
    context_leave(context);
    return result;
}

static __attribute__((noinline)) int receive_by_request(sinew_comm *comm, int from, uint64_t tag,
                                                        void *data, size_t capacity,
                                                        sinew_status *status,
                                                        sinew_request **request)
{
    return receive_into(&(struct envelope){comm, CLASS_TAGGED, from, tag, 0}, data, capacity, NULL,
                        NULL, status, request);
}

/* Only while nothing is queued in the matcher, which the receive would have to meet first, and
 * nothing has to count the packet. */
static ALWAYS_INLINE bool receive_at_once(sinew_comm *comm, int from, uint64_t tag, void *data,
                                          size_t capacity, sinew_status *status)
{
    struct context *context = comm->context;
    struct envelope envelope = {comm, CLASS_TAGGED, from, tag, 0};
    struct peer *peer = arrival_quiet_source(&envelope);
    if (!peer || context->statistics || !list_empty(&matcher_of(&envelope)->receives.entries))
        return false;
    struct lookout lookout = {route_make(PACKET_EAGER, CLASS_TAGGED) | route_origin(comm->id, from),
                              tag,
                              data,
                              capacity,
                              peer->id,
                              false};
    if (!lookout_keep(context, peer, &lookout)) return false;
    if (status) *status = (sinew_status){.source = from, .tag = tag, .bytes = lookout.bytes};
    credit_return(peer, CLASS_TAGGED, credit_cost(lookout.bytes));
    return true;
}

static __attribute__((noinline)) int receive_eagerly(sinew_comm *comm, int from, uint64_t tag,
                                                     void *data, size_t capacity,
                                                     sinew_status *status)
{
    context_enter(comm->context);
    bool is_done = receive_at_once(comm, from, tag, data, capacity, status);
    context_leave(comm->context);
    return is_done ? SINEW_OK : receive_by_request(comm, from, tag, data, capacity, status, NULL);
}

/* The usual case of a receive with a request: there is nothing to do but wait. */
static __attribute__((noinline)) int post_receive(sinew_comm *comm, int from, uint64_t tag,
                                                  void *data, size_t capacity, sinew_status *status,
                                                  sinew_request **request)
{
    struct context *context = comm->context;
    struct envelope envelope = {comm, CLASS_TAGGED, from, tag, 0};
    struct pool *pool = &context->p2p->receives;
    context_enter(context);
    struct receive *receive =
        arrival_quiet_source(&envelope) && !context->trace ? pool_get(pool) : NULL;
    if (likely(receive)) {
        request_init(&receive->request, context, pool);
        receive_init_without_sink(receive, status, NULL);
        receive->sink = (struct buffer){.data = data, .bytes = capacity};
        arrival_await(receive, &envelope);
        request_hand_over(&receive->request, request);
    }
    context_leave(context);
    return likely(receive) ? SINEW_OK
                           : receive_by_request(comm, from, tag, data, capacity, status, request);
}

int sinew_recv(sinew_comm *comm, int from, uint64_t tag, void *data, size_t capacity,
               sinew_status *status, sinew_request **request)
{
    if (request) *request = NULL;
    int result = check_source(comm, from);
    if (likely(result == SINEW_OK)) result = buffer_check("receive", data, capacity);
    if (unlikely(result != SINEW_OK)) return result;
    if (likely(from != SINEW_ANY_RANK)) {
        if (request) return post_receive(comm, from, tag, data, capacity, status, request);
        if (tag != SINEW_ANY_TAG) return receive_eagerly(comm, from, tag, data, capacity, status);
    }
    return receive_by_request(comm, from, tag, data, capacity, status, request);
}

int sinew_recvv(sinew_comm *comm, int from, uint64_t tag, const struct iovec *pieces, size_t count,
                sinew_status *status, sinew_request **request)
{
    if (request) *request = NULL;
    struct buffer sink;
    int result = check_source(comm, from);
    if (result == SINEW_OK) result = buffer_of_pieces(pieces, count, request != NULL, &sink);
    if (result != SINEW_OK) return result;
    return receive_into(&(struct envelope){comm, CLASS_TAGGED, from, tag, 0}, NULL, 0, &sink, NULL,
                        status, request);
}

int sinew_recv_alloc(sinew_comm *comm, int from, uint64_t tag, void **data, sinew_status *status,
                     sinew_request **request)
{
    if (request) *request = NULL;
    if (!data) return fail(SINEW_ERR_ARGUMENT, "the pointer that is to get the data is NULL");
    *data = NULL;
    int result = check_source(comm, from);
    if (result != SINEW_OK) return result;
    return receive_into(&(struct envelope){comm, CLASS_TAGGED, from, tag, 0}, NULL, 0, NULL, data,
                        status, request);
}

struct probe {
    struct envelope envelope;
    struct arrival *arrival;
    int result;
};

static bool probe_has_answer(void *subject)
{
    struct probe *probe = subject;
    probe->result = arrival_find(&probe->envelope, &probe->arrival);
    return probe->result != SINEW_ERR_TIMEOUT;
}

int sinew_probe(sinew_comm *comm, int from, uint64_t tag, sinew_status *status, int timeout_ms)
{
    int result = check_source(comm, from);
    if (result == SINEW_OK) result = progress_check_timeout(timeout_ms);
    if (result != SINEW_OK) return result;

    struct probe probe = {.envelope = {comm, CLASS_TAGGED, from, tag, 0}};
    context_enter(comm->context);
    if (!progress_until(comm->context, probe_has_answer, &probe, timeout_ms))
        probe.result = fail(SINEW_ERR_TIMEOUT, "no such message has arrived yet");
    if (probe.result == SINEW_OK && status)
        *status = (sinew_status){.source = probe.arrival->entry.source,
                                 .tag = probe.arrival->entry.tag,
                                 .bytes = probe.arrival->bytes};
    context_leave(comm->context);
    return probe.result;
}
