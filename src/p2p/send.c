#include "p2p/send.h"

#include "p2p/arrival.h"
#include "p2p/mapped.h"
#include "p2p/pending.h"
#include "util/error.h"

#include <stdlib.h>

/* Pieces shorter than this are gathered, rather than given a packet each. */
#define SHORT_RUN (2 * KIB)

static struct p2p *p2p_of(const struct send *send)
{
    return send->request.context->p2p;
}

static void let_go(struct send *send, int result)
{
    if (unlikely(result < 0)) request_note_failure(&send->request, result);
    if (--send->holds > 0) return;
    p2p_of(send)->unfinished_sends--;
    memory_unpin(&send->request.context->memory, &send->pin);
    buffer_release(&send->source);
    request_complete(&send->request, SINEW_OK);
}

static void close_offer(struct send *send, int result)
{
    handles_remove(&p2p_of(send)->offered, send->handle);
    send->is_offered = false;
    if (unlikely(send->is_void))
        request_reap(&send->request);
    else
        let_go(send, result);
}

static void on_completion(struct completion *completion, int result)
{
    struct send *send = container_of(completion, struct send, completion);
    let_go(send, likely(result == SINEW_OK) ? result : outbox_fail(send->peer));
}

static void settle(struct outgoing *outgoing, int answer)
{
    struct send *send = container_of(outgoing, struct send, outgoing);
    send->is_queued = false;
    /* A posted operation passes its hold to the provider. */
    if (answer != TRANSPORT_POSTED) let_go(send, answer);
}

static void submit(struct send *send, int queue, int (*push)(struct outgoing *, struct peer *))
{
    send->holds++;
    send->is_queued = true;
    send->outgoing.push = push;
    send->outgoing.settle = settle;
    outbox_submit(send->peer, queue, &send->outgoing);
}

static int push_eager(struct send *send, struct peer *peer)
{
    struct packet packet = {send->header, send->source.data, send->source.bytes, send->flags,
                            &send->completion};
    if (unlikely(send->source.pieces)) {
        buffer_gather(&send->source, 0, p2p_of(send)->scratch, packet.bytes);
        packet.payload = p2p_of(send)->scratch;
        packet.completion = NULL;
    }
    return outbox_transmit(peer, &packet);
}

static enum way choose_way(struct send *send, struct offer *offer)
{
    struct memory *memory = &send->peer->context->memory;
    const struct transport *transport = send->peer->link->transport;
    const struct buffer *source = &send->source;
    bool is_on_host = transport == memory->shm;
    offer->wants_packets = is_on_host && peer_prefers_packets(send->peer, source->bytes);
    if (source->pieces || offer->wants_packets) return WAY_PACKETS;
    if (is_on_host)
        return memory_locate(memory, source->data, source->bytes, &offer->locator) ? WAY_MAPPED
                                                                                   : WAY_PACKETS;
    if (transport->ops->send_direct && !transport->needs_local_region) return WAY_DIRECT;
    /* A small message is offered only for lack of credit. */
    if (source->bytes <= transport->max_payload ||
        !(transport->ops->send_direct || transport->ops->get))
        return WAY_PACKETS;
    if (!send->pin) send->pin = memory_pin(memory, source->data, source->bytes);
    if (!send->pin) return WAY_PACKETS;
    if (transport->ops->send_direct) return WAY_DIRECT;
    offer->key = send->pin->region->key;
    offer->offset = region_offset(send->pin->region, source->data);
    return WAY_GET;
}

/* Only for a lone send, which has nothing else to do meanwhile, and where copying is all it costs.
 */
static bool should_advance(const struct send *send, const struct peer *peer)
{
    const struct context *context = peer->context;
    return send->way == WAY_PACKETS && !send->source.pieces &&
           peer->link->transport == context->shm.transport &&
           send->source.bytes > peer->max_payload &&
           route_class(send->header.route) != CLASS_ACTIVE && p2p_of(send)->unfinished_sends == 1 &&
           !context->idleness.crowded;
}

static void push_advance(struct send *send, struct peer *peer)
{
    struct packet packet = {.header = {.route = route_make(PACKET_ADVANCE, 0)},
                            .payload = send->source.data,
                            .bytes = peer->max_payload};
    if (outbox_transmit(peer, &packet) == TRANSPORT_DONE) send->advanced = packet.bytes;
}

static int push_offer(struct send *send, struct peer *peer)
{
    struct handles *offered = &p2p_of(send)->offered;
    int answer = handles_add(offered, send, &send->handle);
    if (answer != SINEW_OK) return answer;
    send->is_retracted = false;
    struct offer offer = {.bytes = send->source.bytes, .send = send->handle};
    offer.way = send->way = choose_way(send, &offer);
    send->advanced = 0;
    struct packet packet = {
        .header = send->header, .payload = &offer, .bytes = offer_size(offer.way >= WAY_GET)};
    packet.header.route += PACKET_OFFER - PACKET_EAGER;
    answer = outbox_transmit(peer, &packet);
    send->is_offered = answer == TRANSPORT_DONE;
    if (send->is_offered)
        send->holds++;
    else
        handles_remove(offered, send->handle);
    if (send->is_offered && should_advance(send, peer)) push_advance(send, peer);
    return answer;
}

/* A message that fits a packet waits for credit rather than take the slower rendezvous. */
static bool should_offer(struct peer *peer, enum traffic_class traffic, size_t bytes)
{
    bool can_offer = bytes > TINY_PAYLOAD && credit_covers(peer, traffic, credit_cost(0));
    if (can_offer && bytes > peer->max_payload) return true;
    credit_ask(peer, traffic);
    return can_offer &&
           credit_is_hopeless(peer, traffic, credit_cost(bytes) + credit_reserve(peer->context));
}

/* The protocol is chosen as late as possible, with the credit of that moment. */
static int push_message(struct outgoing *outgoing, struct peer *peer)
{
    struct send *send = container_of(outgoing, struct send, outgoing);
    enum traffic_class traffic = route_class(send->header.route);
    size_t bytes = send->source.bytes;
    bool eager = send_can_be_eager(peer, traffic, bytes);
    if (!eager && !should_offer(peer, traffic, bytes)) return TRANSPORT_RETRY;
    int answer = eager ? push_eager(send, peer) : push_offer(send, peer);
    if (answer == TRANSPORT_DONE || answer == TRANSPORT_POSTED)
        credit_spend(peer, traffic, credit_cost(eager ? bytes : 0));
    return answer;
}

static int push_packets(struct outgoing *outgoing, struct peer *peer)
{
    struct send *send = container_of(outgoing, struct send, outgoing);
    struct pull *pull = &send->pull;
    while (pull->bytes > 0) {
        struct iovec run = buffer_run(&send->source, pull->offset);
        if (run.iov_len < min_size(pull->bytes, SHORT_RUN)) {
            run = (struct iovec){p2p_of(send)->scratch, min_size(pull->bytes, peer->max_payload)};
            buffer_gather(&send->source, pull->offset, run.iov_base, run.iov_len);
        }
        struct packet packet = {.header = {route_make(PACKET_DATA, 0), pull->receive, pull->offset},
                                .payload = run.iov_base,
                                .bytes = min_size(run.iov_len, pull->bytes),
                                .flags = PACKET_DIVISIBLE};
        int answer = outbox_transmit(peer, &packet);
        if (answer != TRANSPORT_DONE) return answer;
        pull->offset += packet.bytes;
        pull->bytes -= packet.bytes;
        peer->context->stirred = true;
    }
    return TRANSPORT_DONE;
}

static int push_direct(struct outgoing *outgoing, struct peer *peer)
{
    struct send *send = container_of(outgoing, struct send, outgoing);
    struct transfer transfer = {.local = send->source.data + send->pull.offset,
                                .bytes = send->pull.bytes,
                                .region = pin_region(send->pin),
                                .match = send->pull.receive,
                                .completion = &send->completion};
    int answer = peer->link->transport->ops->send_direct(peer->link, &transfer);
    return answer >= 0 ? answer : outbox_fail(peer);
}

static bool is_valid(const struct send *send, const struct pull *pull)
{
    const struct transport *transport = send->peer->link->transport;
    if (pull->is_direct &&
        (send->source.pieces || !transport->ops->send_direct ||
         (transport->needs_local_region && !send->pin) || pull->bytes > transport->max_transfer))
        return false;
    return !send->is_queued && pull->offset <= send->source.bytes &&
           pull->bytes <= send->source.bytes - pull->offset;
}

static COLD void answer_for_void(struct send *send, const struct pull *pull)
{
    struct peer *peer = send->peer;
    struct header header = {route_make(PACKET_VOID, 0), pull->receive,
                            send->request.result == SINEW_ERR_ABORTED};
    close_offer(send, SINEW_OK); /* which leaves the cause in sinew_last_error() */
    if (pull->bytes)
        outbox_notify(peer, header, sinew_last_error(),
                      min_size(strlen(sinew_last_error()), NOTICE_PAYLOAD_MAX));
}

/* NULL if the pull needs no further answer. */
static struct send *find_pulled(struct peer *peer, uint64_t handle, const struct pull *pull)
{
    struct send *send = handles_find(&peer->context->p2p->offered, handle);
    if (peer->state != PEER_OPEN) return NULL;
    if (unlikely(!send || send->peer != peer || !is_valid(send, pull)))
        peer_lose(peer, "it asked for data that was never offered");
    else if (unlikely(send->is_void))
        answer_for_void(send, pull);
    else
        return send;
    return NULL;
}

static int fail_cancelled(void)
{
    return fail(SINEW_ERR_CANCELLED, "the send was cancelled");
}

static void answer_pull(struct send *send, const struct pull *pull)
{
    send->pull = *pull;
    size_t taken = pull->takes_advance ? min_size(send->advanced, pull->bytes) : 0;
    send->pull.offset += taken;
    send->pull.bytes -= taken;
    if (send->pull.bytes) submit(send, QUEUE_BULK, pull->is_direct ? push_direct : push_packets);
    if (pull->is_last) close_offer(send, pull->is_retracted ? fail_cancelled() : SINEW_OK);
}

void send_on_pull(struct peer *peer, const struct header *header, const void *payload, size_t bytes)
{
    struct pull pull;
    if (!message_parse(peer, &pull, sizeof pull, payload, bytes)) return;
    struct send *send = find_pulled(peer, header->tag, &pull);
    if (send) answer_pull(send, &pull);
}

void send_on_invite(struct peer *peer, const struct header *header, const void *payload,
                    size_t bytes)
{
    struct invitation invitation;
    if (!message_parse(peer, &invitation, sizeof invitation, payload, bytes)) return;
    struct send *send = find_pulled(peer, header->tag, &invitation.pull);
    if (!send) return;
    if (mapped_accept(peer, &invitation, &send->source) || invitation.ticket)
        invitation.pull.bytes = 0;
    answer_pull(send, &invitation.pull);
}

bool send_is_unannounced(const struct send *send)
{
    return send->is_queued && send->outgoing.push == push_message;
}

struct send *send_of_outgoing(struct outgoing *outgoing)
{
    return outgoing->settle == settle ? container_of(outgoing, struct send, outgoing) : NULL;
}

static void unqueue(struct send *send, int result)
{
    list_remove(&send->outgoing.link);
    settle(&send->outgoing, result);
}

/* Only the receiver can tell whether an offer has been matched. */
void send_cancel(struct send *send)
{
    if (send_is_unannounced(send)) {
        unqueue(send, fail_cancelled());
    } else if (send->is_offered && !send->is_retracted) {
        send->is_retracted = true;
        uint64_t route = send->header.route - route_kind(send->header.route) + PACKET_RETRACT;
        outbox_notify(send->peer, (struct header){route, send->handle, 0}, NULL, 0);
    }
}

void sends_abandon(struct peer *peer)
{
    struct handles *offered = &peer->context->p2p->offered;
    for (uint32_t i = 0; i < offered->count; i++) {
        struct send *send = offered->slots[i].object;
        if (!send || send->peer != peer) continue;
        bool may_be_read = send->way == WAY_MAPPED && peer->state == PEER_LOST && !peer->is_gone;
        if (!may_be_read) close_offer(send, fail_peer(peer));
    }
}

/* Frees the buffer without the receiver, which may be computing, unless that could take the data
 * by itself or has posted a transfer for it. */
static void withdraw_offer(struct send *send, const struct breach *breach)
{
    struct p2p *p2p = p2p_of(send);
    request_note_failure(&send->request, fail_breach(breach));
    struct send *stand_in = send->way == WAY_PACKETS ? pool_get(&p2p->sends) : NULL;
    if (!stand_in) return;
    *stand_in = (struct send){.peer = send->peer,
                              .source.bytes = send->source.bytes,
                              .is_void = true,
                              .handle = send->handle};
    request_init(&stand_in->request, send->request.context, &p2p->sends);
    request_note_failure(&stand_in->request, fail_breach(breach));
    p2p->offered.slots[(uint32_t)send->handle].object = stand_in;
    send->is_offered = false;
    let_go(send, SINEW_OK);
}

static bool is_ended(const struct send *send, const sinew_comm *comm)
{
    return send->comm == comm->id &&
           breach_ends(&comm->breach, route_class(send->header.route), send->header.tag);
}

static void sweep_queue(struct list *queue, const sinew_comm *comm)
{
    list_for_each (item, queue) {
        struct send *send = send_of_outgoing(container_of(item, struct outgoing, link));
        if (send && is_ended(send, comm)) unqueue(send, fail_breach(&comm->breach));
    }
}

void sends_sweep(const sinew_comm *comm)
{
    list_for_each (item, &comm->context->backlogged)
        for (int traffic = 0; traffic < CLASS_COUNT; traffic++)
            if (breach_ends(&comm->breach, traffic, UINT64_MAX))
                sweep_queue(&container_of(item, struct peer, backlogged)->queues[traffic], comm);
    const struct handles *offered = &comm->context->p2p->offered;
    for (uint32_t i = 0; i < offered->count; i++) {
        struct send *send = offered->slots[i].object;
        if (send && !send->is_void && is_ended(send, comm)) withdraw_offer(send, &comm->breach);
    }
}

/* Always copied, so that a blocking send to oneself never waits for its own receive. */
static int send_to_self(const struct envelope *envelope, struct buffer *source)
{
    if (!source->pieces) return arrival_of_whole(envelope, NULL, source->data, source->bytes);
    void *gathered = malloc(source->bytes);
    if (!gathered) return fail_memory("a message to this rank itself");
    buffer_gather(source, 0, gathered, source->bytes);
    int result = arrival_of_whole(envelope, NULL, gathered, source->bytes);
    free(gathered);
    return result;
}

bool send_buffer_at_once(const struct envelope *envelope, struct buffer *source, bool in_burst)
{
    const char *data = source->data;
    if (source->pieces) {
        if (source->bytes > TRANSPORT_PAYLOAD_MIN) return false;
        char *scratch = envelope->comm->context->p2p->scratch;
        buffer_gather(source, 0, scratch, source->bytes);
        data = scratch;
    }
    return send_at_once(envelope, data, source->bytes, in_burst);
}

void send_start(struct send *send, const struct envelope *envelope, struct buffer source,
                bool in_burst)
{
    sinew_comm *comm = envelope->comm;
    comm->context->p2p->unfinished_sends++;
    send->source = source;
    send->holds = 1;
    send->pin = NULL;
    int result = SINEW_OK;
    if (envelope_is_ended(envelope)) {
        result = fail_breach(&comm->breach);
    } else if (envelope->rank == comm->rank) {
        result = send_to_self(envelope, &send->source);
    } else if (likely(send->peer = peer_get(comm->context, comm_member(comm, envelope->rank)))) {
        send->request.ops = &pending_send_ops;
        send->comm = comm->id;
        send->header = send_header(envelope);
        send->flags = in_burst ? PACKET_MORE : 0;
        send->is_offered = send->is_void = false;
        send->completion.done = on_completion;
        submit(send, envelope->traffic, push_message);
    } else {
        result = fail_memory("a peer");
    }
    let_go(send, result);
}
