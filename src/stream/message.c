#include "stream/message.h"

#include "core/stall.h"
#include "p2p/address.h"
#include "p2p/arrival.h"
#include "p2p/send.h"
#include "stream/inlet.h"
#include "stream/tap.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- Sending from a stream ------------------------------------------------------------------- */

static struct offer offer_of(const struct tap *tap)
{
    size_t bytes = tap->end == NEVER_REACHED ? SINEW_UNTIL_END : tap->end - tap->start;
    return (struct offer){.bytes = bytes, .send = tap->outlet.handle, .way = WAY_STREAM};
}

/* It borrows the outlet's `outgoing`, which has nothing to send before the answer. */
static int push_offer(struct outgoing *outgoing, struct peer *peer)
{
    struct tap *tap = container_of(outgoing, struct tap, outlet.outgoing);
    if (!credit_covers(peer, CLASS_TAGGED, credit_cost(0))) {
        credit_ask(peer, CLASS_TAGGED);
        return TRANSPORT_RETRY;
    }
    struct offer offer = offer_of(tap);
    struct packet packet = {.header = {tap->route, tap->tag, tap->stream->type},
                            .payload = &offer,
                            .bytes = offer_size(false)};
    int answer = outbox_transmit(peer, &packet);
    if (answer == TRANSPORT_DONE) credit_spend(peer, CLASS_TAGGED, credit_cost(0));
    return answer;
}

static void settle_offer(struct outgoing *outgoing, int answer)
{
    struct outlet *outlet = container_of(outgoing, struct outlet, outgoing);
    outlet->is_queued = false;
    if (answer < 0) outlet_close(outlet, answer);
}

static void make_offer(struct tap *tap)
{
    struct outlet *outlet = &tap->outlet;
    outlet->is_queued = true;
    outlet->outgoing = (struct outgoing){.push = push_offer, .settle = settle_offer};
    tap->route = route_make(PACKET_OFFER, CLASS_TAGGED) | comm_origin(outlet->comm, outlet->rank);
    if (outlet->peer) {
        outbox_submit(outlet->peer, CLASS_TAGGED, &outlet->outgoing);
        return;
    }
    struct envelope envelope = {outlet->comm, CLASS_TAGGED, outlet->rank, tap->tag,
                                tap->stream->type};
    struct offer offer = offer_of(tap);
    settle_offer(&outlet->outgoing, arrival_of_own_offer(&envelope, &offer));
}

static void explain_send(const sinew_request *request)
{
    struct tap *tap = errand_subject(request);
    char operation[64];
    snprintf(operation, sizeof operation, "a streamed send with tag %" PRIu64, tap->tag);
    outlet_explain(&tap->outlet, operation);
}

static int start_send(sinew_comm *comm, int to, uint64_t tag, sinew_stream *stream, size_t bytes,
                      sinew_request **request)
{
    static const struct request_ops ops = {.explain = explain_send};
    int result = stream_check_readable(stream, comm->context);
    if (result != SINEW_OK) return result;
    if (bytes != SINEW_UNTIL_END && (bytes > PTRDIFF_MAX || bytes & stream->item_mask))
        return fail(SINEW_ERR_ARGUMENT, "cannot send %zu bytes from a stream of %zu-byte items",
                    bytes, stream->item_mask + 1);
    struct errand *started = errand_create(comm->context->streams);
    if (!started) return SINEW_ERR_MEMORY;
    struct tap *tap = NULL;
    result = tap_create(comm, to, stream, bytes, false, &tap);
    if (result == SINEW_OK) {
        tap->tag = tag;
        tap->report = errand_report;
        tap->user = started;
        errand_bind(started, &ops, tap);
        make_offer(tap);
    } else {
        stream_fail(stream, result);
        errand_release(started, result);
    }
    return request_hand_over(&started->request, request);
}

int sinew_send_stream(sinew_comm *comm, int to, uint64_t tag, sinew_stream *stream, size_t bytes,
                      sinew_request **request)
{
    if (request) *request = NULL;
    int result = check_destination(comm, to, tag);
    if (result != SINEW_OK) return result;
    context_enter(comm->context);
    result = start_send(comm, to, tag, stream, bytes, request);
    context_leave(comm->context);
    return result;
}

/* ---- A plain send, matched by a streamed receive --------------------------------------------- */

/* The send is looked up each time, because it may fail by itself. It completes when the inlet
 * closes its offer. */
struct adopted {
    struct outlet outlet;
    uint64_t send;
};

static struct send *find_send(const struct peer *peer, uint64_t handle)
{
    struct send *send = handles_find(&peer->context->p2p->offered, handle);
    return send && send->peer == peer && !send->is_void ? send : NULL;
}

static int supply_adopted(struct outlet *outlet, struct piece *piece)
{
    struct send *send = find_send(outlet->peer, container_of(outlet, struct adopted, outlet)->send);
    if (!send) return fail(SINEW_ERR_PEER, "the send has failed");
    struct iovec run = buffer_run(&send->source, outlet->sent);
    *piece = (struct piece){run.iov_base, run.iov_len, send->header.tag,
                            outlet->sent + run.iov_len == send->source.bytes};
    return SUPPLY_PIECE;
}

static void advance_adopted(struct outlet *outlet, bool ends)
{
    (void)outlet, (void)ends;
}

static void finish_adopted(struct outlet *outlet, int result)
{
    (void)result;
    streams_free(container_of(outlet, struct adopted, outlet));
}

void streamed_on_adopt(struct streams *streams, struct peer *peer, const struct header *header,
                       const void *payload, size_t bytes)
{
    static const struct outlet_kind kind = {supply_adopted, advance_adopted, finish_adopted,
                                            .is_single = true};
    struct adopted *adopted = streams_allocate(streams, sizeof *adopted, 0);
    if (!adopted ||
        outlet_init(&adopted->outlet, &kind, streams, peer, (int)peer->id) != SINEW_OK) {
        streams_free(adopted);
        if (peer->state == PEER_OPEN) peer_lose(peer, "this rank is out of memory");
        return;
    }
    adopted->send = header->tag;
    struct header answer = {route_make(PACKET_PIPE_ADOPTED, 0), adopted->outlet.handle,
                            header->value};
    outbox_notify(peer, answer, NULL, 0);
    outlet_on_grant(streams, peer, &answer, payload, bytes);
}

/* ---- Receiving ------------------------------------------------------------------------------- */

/* Its `receive` only does the matching. */
struct intake {
    struct receive receive;
    struct writer writer;
    struct errand *errand;
    sinew_stream *stream;
    struct inlet *inlet; /* NULL before the match */
    uint32_t comm;
    sinew_status *status;
    void *whole; /* a message that came at once */
    bool closes_offer;
};

static void finish_intake(struct intake *intake, int result)
{
    errand_release(intake->errand, result);
    streams_free(intake);
}

static void on_intake_delivered(struct inlet *inlet, int result)
{
    struct intake *intake = inlet->user;
    if (intake->closes_offer) receive_close_offer(inlet->peer, &intake->receive.offer);
    if (intake->status) intake->status->bytes = inlet->taken;
    finish_intake(intake, result);
}

static void on_plain_delivered(struct inlet *inlet, int result)
{
    struct receive *receive = inlet->receive;
    receive->bytes = inlet->taken;
    if (receive->status) receive->status->bytes = inlet->taken;
    if (result == SINEW_OK)
        receive_finish(receive);
    else
        receive_fail(receive, result);
}

/* The inlet takes the intake's place at the stream. */
static void hand_over(struct intake *intake, struct inlet *inlet)
{
    intake->inlet = inlet;
    inlet->stream = intake->stream;
    inlet->comm = intake->comm;
    inlet->is_single = true;
    inlet->finished = on_intake_delivered;
    inlet->user = intake;
    inlet_attach(inlet);
    stream_detach_writer(intake->stream, &intake->writer);
}

/* The receive has failed, or has a message that was small enough to come at once. */
static void on_received(sinew_request *request)
{
    struct intake *intake = container_of(request, struct intake, receive.request);
    void *whole = intake->whole;
    struct inlet *inlet = NULL;
    int result = request_reap(request);
    if (result == SINEW_OK)
        result = inlet_create(request->context->streams, NULL, intake->receive.source, &inlet);
    if (inlet) {
        hand_over(intake, inlet);
        inlet_take_whole(inlet, intake->receive.tag, whole, intake->receive.bytes);
    } else {
        if (result != SINEW_ERR_CANCELLED) stream_fail(intake->stream, result);
        stream_detach_writer(intake->stream, &intake->writer);
        finish_intake(intake, result);
    }
    free(whole);
}

static void explain_plain(const sinew_request *request)
{
    const struct peer *peer = container_of(request, struct receive, request)->peer;
    sinew_private_describe("a receive has matched, and waits for more of the stream of rank %u",
                           peer ? peer->id : request->context->self);
}

void streamed_receive_offer(struct receive *receive, struct peer *peer, const struct offer *offer)
{
    static const struct request_ops plain_ops = {.explain = explain_plain};
    struct inlet *inlet = NULL;
    int result = inlet_create(receive->request.context->streams, peer, receive->source, &inlet);
    if (result != SINEW_OK) {
        if (peer) receive_close_offer(peer, offer);
        receive_fail(receive, result);
        return;
    }
    if (receive->is_streamed) {
        struct intake *intake = container_of(receive, struct intake, receive);
        intake->closes_offer = offer->way != WAY_STREAM;
        receive->offer = *offer;
        hand_over(intake, inlet);
    } else {
        receive->peer = peer;
        receive->request.ops = &plain_ops;
        inlet->receive = receive;
        inlet->is_single = true;
        inlet->finished = on_plain_delivered;
    }
    if (offer->way == WAY_STREAM)
        inlet_accept(inlet, offer->send, (sinew_type)receive->signature);
    else
        inlet_adopt(inlet, offer->send);
}

/* Its stream has failed before a match. */
static void stop_intake(struct writer *writer, int result)
{
    struct receive *receive = &container_of(writer, struct intake, writer)->receive;
    request_note_failure(&receive->request, result);
    request_cancel(&receive->request);
}

static void cancel_intake(sinew_request *request)
{
    struct intake *intake = errand_subject(request);
    request_cancel(&intake->receive.request);
}

static void explain_intake(const sinew_request *request)
{
    const struct intake *intake = errand_subject(request);
    const struct inlet *inlet = intake->inlet;
    if (!inlet)
        stall_explain(&intake->receive.request);
    else if (intake->stream->turns.next != &inlet->writer.turn)
        sinew_private_describe("a streamed receive waits for an earlier message to its stream");
    else if (!list_empty(&inlet->records))
        sinew_private_describe("a streamed receive waits for its stream to be read");
    else
        sinew_private_describe("a streamed receive waits for rank %u to send the rest",
                               inlet->peer ? inlet->peer->id : request->context->self);
}

static int start_receive(const struct envelope *envelope, sinew_stream *stream,
                         sinew_status *status, sinew_request **request)
{
    static const struct request_ops ops = {cancel_intake, explain_intake};
    struct context *context = envelope->comm->context;
    int result = stream_check_writable(stream, context, false);
    if (result == SINEW_OK) result = stream_prepare_marks(stream);
    if (result != SINEW_OK) return result;
    struct intake *intake = streams_allocate(context->streams, sizeof *intake, 0);
    struct errand *started = intake ? errand_create(context->streams) : NULL;
    if (!started) {
        streams_free(intake);
        return SINEW_ERR_MEMORY;
    }
    errand_bind(started, &ops, intake);
    intake->comm = envelope->comm->id;
    intake->errand = started;
    intake->stream = stream;
    intake->status = status;
    intake->writer.stop = stop_intake;
    stream_attach_writer(stream, &intake->writer, false);

    struct receive *receive = &intake->receive;
    request_init(&receive->request, context, NULL);
    receive->request.on_done = on_received;
    receive_init(receive, buffer_of(NULL, 0), status, &intake->whole);
    receive->is_streamed = true;
    arrival_expect(receive, envelope);
    return request_hand_over(&started->request, request);
}

int sinew_recv_stream(sinew_comm *comm, int from, uint64_t tag, sinew_stream *stream,
                      sinew_status *status, sinew_request **request)
{
    if (request) *request = NULL;
    int result = check_source(comm, from);
    if (result != SINEW_OK) return result;
    context_enter(comm->context);
    result = start_receive(&(struct envelope){comm, CLASS_TAGGED, from, tag, 0}, stream, status,
                           request);
    context_leave(comm->context);
    return result;
}
