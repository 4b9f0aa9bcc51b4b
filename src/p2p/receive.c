#include "p2p/receive.h"

#include "core/outbox.h"
#include "util/error.h"

#include <inttypes.h>
#include <stdlib.h>

void receive_fail(struct receive *receive, int result)
{
    if (receive->allocation) free(receive->sink.data);
    buffer_release(&receive->sink);
    request_complete(&receive->request, result);
}

static COLD int explain_shortfall(const struct receive *receive)
{
    if (receive->allocation)
        return fail(SINEW_ERR_MEMORY, "out of memory for a message of %zu bytes from rank %d",
                    receive->bytes, receive->source);
    return fail(SINEW_ERR_TRUNCATED,
                "rank %d sent %zu bytes with tag %" PRIu64 ", but the buffer holds %zu",
                receive->source, receive->bytes, receive->tag, receive->sink.bytes);
}

static inline void finish(struct receive *receive)
{
    if (unlikely(receive->bytes > receive->sink.bytes)) {
        receive_fail(receive, explain_shortfall(receive));
        return;
    }
    if (unlikely(receive->allocation)) *receive->allocation = receive->sink.data;
    buffer_release(&receive->sink);
    request_complete(&receive->request, SINEW_OK);
}

static inline void allocate_sink(struct receive *receive)
{
    if (likely(!receive->allocation) || receive->bytes == 0) return;
    void *data = malloc(receive->bytes);
    if (data) receive->sink = buffer_of(data, receive->bytes);
}

static size_t wanted(const struct receive *receive)
{
    return min_size(receive->bytes, receive->sink.bytes);
}

void receive_whole(struct receive *receive, const void *payload)
{
    allocate_sink(receive);
    buffer_write(&receive->sink, 0, payload, wanted(receive));
    finish(receive);
}

static void end_rendezvous(struct receive *receive, int result)
{
    handles_remove(&receive->request.context->p2p->pulling, receive->handle);
    if (result == SINEW_OK)
        finish(receive);
    else
        receive_fail(receive, result);
}

/* Lets the provider write the next part in place. Packets serve where it cannot, or has no room. */
static size_t expect_direct(struct receive *receive, size_t bytes)
{
    struct link *link = receive->peer->link;
    const struct transport *transport = link->transport;
    if (!transport->ops->receive_direct || transport->needs_local_region || receive->sink.pieces ||
        !receive->offer.is_contiguous || bytes == 0)
        return 0;
    struct transfer transfer = {.local = receive->sink.data + receive->received,
                                .bytes = min_size(bytes, transport->max_transfer),
                                .match = receive->handle,
                                .completion = &receive->completion};
    return transport->ops->receive_direct(link, &transfer) == TRANSPORT_POSTED ? transfer.bytes : 0;
}

static void pull_more(struct receive *receive)
{
    size_t left = wanted(receive) - receive->received;
    size_t direct = receive->in_direct_transfer = expect_direct(receive, left);
    struct pull pull = {.receive = receive->handle,
                        .offset = receive->received,
                        .bytes = direct ? direct : left,
                        .is_direct = direct > 0,
                        .is_last = direct == 0 || direct == left};
    struct header header = {.route = route_make(PACKET_PULL, 0), .tag = receive->offer.send};
    outbox_notify(receive->peer, header, &pull, sizeof pull);
    if (left == 0) end_rendezvous(receive, SINEW_OK);
}

static void on_direct_transfer(struct completion *completion, int result)
{
    struct receive *receive = container_of(completion, struct receive, completion);
    receive->received += receive->in_direct_transfer;
    receive->in_direct_transfer = 0;
    if (result != SINEW_OK)
        end_rendezvous(receive, outbox_fail(receive->peer));
    else if (receive->peer->state == PEER_LOST) /* so perhaps cancelled */
        end_rendezvous(receive, fail_peer(receive->peer));
    else if (receive->received == wanted(receive))
        end_rendezvous(receive, SINEW_OK);
    else
        pull_more(receive);
}

void receive_offer(struct receive *receive, struct peer *peer, const struct offer *offer)
{
    int result = peer->state >= PEER_LEFT
                     ? fail_peer(peer)
                     : handles_add(&peer->context->p2p->pulling, receive, &receive->handle);
    if (result != SINEW_OK) {
        struct pull nothing = {.is_last = true};
        outbox_notify(peer, (struct header){route_make(PACKET_PULL, 0), offer->send, 0}, &nothing,
                      sizeof nothing);
        receive_fail(receive, result);
        return;
    }
    allocate_sink(receive);
    receive->peer = peer;
    receive->offer = *offer;
    receive->received = 0;
    receive->completion.done = on_direct_transfer;
    pull_more(receive);
}

void receive_on_data(struct peer *peer, const struct header *header, const void *payload,
                     size_t bytes)
{
    struct receive *receive = handles_find(&peer->context->p2p->pulling, header->tag);
    if (unlikely(!receive || receive->peer != peer || receive->in_direct_transfer ||
                 header->value != receive->received ||
                 bytes > wanted(receive) - receive->received)) {
        peer_lose(peer, "it sent data that was never asked for");
        return;
    }
    buffer_write(&receive->sink, receive->received, payload, bytes);
    receive->received += bytes;
    if (receive->received == wanted(receive)) end_rendezvous(receive, SINEW_OK);
}

void receives_abandon(struct peer *peer)
{
    struct handles *pulling = &peer->context->p2p->pulling;
    for (uint32_t i = 0; i < pulling->count; i++) {
        struct receive *receive = pulling->slots[i].object;
        if (!receive || receive->peer != peer) continue;
        /* The farewell of a peer that left in good order may overtake its direct transfer. */
        if (!receive->in_direct_transfer)
            end_rendezvous(receive, fail_peer(peer));
        else if (peer->state == PEER_LOST)
            peer->link->transport->ops->cancel_receive(peer->link, &receive->completion);
    }
}

void receives_close(struct p2p *p2p)
{
    for (uint32_t i = 0; i < p2p->pulling.count; i++)
        if (p2p->pulling.slots[i].object)
            end_rendezvous(p2p->pulling.slots[i].object, SINEW_ERR_PEER);
}
