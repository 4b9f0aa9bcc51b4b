#include "p2p/receive.h"

#include "p2p/mapped.h"
#include "p2p/pending.h"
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

void receive_finish(struct receive *receive)
{
    finish(receive);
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

void receive_whole_in_any_sink(struct receive *receive, const void *payload)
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

void receive_close_offer(struct peer *peer, const struct offer *offer)
{
    struct pull nothing = {.is_last = true};
    enum packet_kind kind = offer->way == WAY_STREAM ? PACKET_PIPE_VERDICT : PACKET_PULL;
    outbox_notify(peer, (struct header){route_make(kind, 0), offer->send, 0}, &nothing,
                  sizeof nothing);
}

/* Readies the next part for the provider to write in place. False where it cannot. */
static bool prepare_transfer(struct receive *receive, size_t left)
{
    size_t bytes = min_size(left, receive->peer->link->transport->max_transfer);
    if (!receive->sink.pieces && bytes &&
        message_pin(receive->peer, receive->sink.data + receive->received, bytes, &receive->pin))
        receive->in_direct_transfer = bytes;
    return receive->in_direct_transfer > 0;
}

static struct transfer transfer_of(struct receive *receive)
{
    return (struct transfer){.local = receive->sink.data + receive->received,
                             .bytes = receive->in_direct_transfer,
                             .region = pin_region(receive->pin),
                             .key = &receive->offer.key,
                             .offset = receive->offer.offset + receive->received,
                             .match = receive->handle,
                             .completion = &receive->completion};
}

static void end_transfer(struct receive *receive)
{
    receive->in_direct_transfer = 0;
    memory_unpin(&receive->peer->context->memory, &receive->pin);
}

static int push_get(struct outgoing *outgoing, struct peer *peer)
{
    struct transfer transfer = transfer_of(container_of(outgoing, struct receive, get));
    return peer->link->transport->ops->get(peer->link, &transfer);
}

static void settle_get(struct outgoing *outgoing, int answer)
{
    struct completion *completion = &container_of(outgoing, struct receive, get)->completion;
    if (answer != TRANSPORT_POSTED) completion->done(completion, answer);
}

static bool start_get(struct receive *receive, size_t left)
{
    if (receive->offer.way != WAY_GET) return false;
    if (!receive->peer->link->transport->ops->get || !prepare_transfer(receive, left)) return false;
    receive->get = (struct outgoing){.push = push_get, .settle = settle_get};
    /* The only queue that stays open to a sender which is finalizing. */
    outbox_submit(receive->peer, QUEUE_CONTROL, &receive->get);
    return true;
}

/* Packets serve where the provider cannot, or has no room. */
static size_t expect_direct(struct receive *receive, size_t left)
{
    struct link *link = receive->peer->link;
    const struct transport_ops *ops = link->transport->ops;
    if (receive->offer.way != WAY_DIRECT || !ops->receive_direct ||
        !prepare_transfer(receive, left))
        return 0;
    struct transfer transfer = transfer_of(receive);
    if (ops->receive_direct(link, &transfer) != TRANSPORT_POSTED) end_transfer(receive);
    return receive->in_direct_transfer;
}

static bool wants_advance(const struct receive *receive, size_t left)
{
    struct advance *advance = &receive->peer->advance;
    if (advance->state != ADVANCE_POSSIBLE || advance->send != receive->offer.send ||
        receive->offer.way != WAY_PACKETS || left != receive->bytes)
        return false;
    *advance = (struct advance){ADVANCE_WANTED, advance->send, receive->handle};
    return true;
}

static void pull_more(struct receive *receive)
{
    size_t left = wanted(receive) - receive->received;
    if (start_get(receive, left)) return;
    size_t direct = expect_direct(receive, left);
    struct pull pull = {.receive = receive->handle,
                        .offset = receive->received,
                        .bytes = direct ? direct : left,
                        .is_direct = direct > 0,
                        .is_last = direct == 0 || direct == left,
                        .takes_advance = wants_advance(receive, left)};
    struct header header = {.route = route_make(PACKET_PULL, 0), .tag = receive->offer.send};
    outbox_notify(receive->peer, header, &pull, sizeof pull);
    if (left == 0) end_rendezvous(receive, SINEW_OK);
}

static void on_direct_transfer(struct completion *completion, int result)
{
    struct receive *receive = container_of(completion, struct receive, completion);
    receive->received += receive->in_direct_transfer;
    end_transfer(receive);
    if (result != SINEW_OK)
        end_rendezvous(receive, outbox_fail(receive->peer));
    else if (receive->peer->state == PEER_LOST) /* so perhaps cancelled */
        end_rendezvous(receive, fail_peer(receive->peer));
    else if (receive->received == wanted(receive) && receive->offer.way == WAY_DIRECT)
        end_rendezvous(receive, SINEW_OK);
    else
        pull_more(receive);
}

void receive_offer(struct receive *receive, struct peer *peer, const struct offer *offer)
{
    if (unlikely(receive->is_streamed || offer->way == WAY_STREAM)) {
        receive->request.context->p2p->receive_streamed(receive, peer, offer);
        return;
    }
    int result = peer->state >= PEER_LEFT
                     ? fail_peer(peer)
                     : handles_add(&peer->context->p2p->pulling, receive, &receive->handle);
    if (result != SINEW_OK) {
        receive_close_offer(peer, offer);
        receive_fail(receive, result);
        return;
    }
    allocate_sink(receive);
    receive->peer = peer;
    receive->offer = *offer;
    receive->received = 0;
    receive->in_direct_transfer = 0;
    receive->request.ops = &pending_receive_ops;
    receive->has_invited = false;
    receive->pin = NULL;
    receive->completion.done = on_direct_transfer;
    bool on_host = peer->link->transport == peer->context->shm.transport;
    if (!on_host || wanted(receive) == 0 || !mapped_receive(receive, wanted(receive)))
        pull_more(receive);
    else if (receive->received == wanted(receive))
        end_rendezvous(receive, SINEW_OK);
}

/* The receive that waits for `bytes` more from the peer, or NULL. */
static struct receive *find_pulling(struct peer *peer, uint64_t handle, size_t bytes)
{
    struct receive *receive = handles_find(&peer->context->p2p->pulling, handle);
    bool fits = receive && receive->peer == peer && !receive->in_direct_transfer &&
                bytes <= wanted(receive) - receive->received;
    return fits ? receive : NULL;
}

static void count_received(struct receive *receive, size_t bytes)
{
    receive->received += bytes;
    if (receive->received == wanted(receive)) end_rendezvous(receive, SINEW_OK);
}

void receive_on_data(struct peer *peer, const struct header *header, const void *payload,
                     size_t bytes)
{
    struct receive *receive = find_pulling(peer, header->tag, bytes);
    if (unlikely(!receive || header->value != receive->received)) {
        peer_lose(peer, "it sent data that was never asked for");
        return;
    }
    buffer_write(&receive->sink, receive->received, payload, bytes);
    count_received(receive, bytes);
}

void receive_on_advance(struct peer *peer, const struct header *header, const void *payload,
                        size_t bytes)
{
    struct advance advance = peer->advance;
    peer->advance.state = ADVANCE_NONE;
    if (advance.state == ADVANCE_WANTED)
        receive_on_data(peer, &(struct header){header->route, advance.receive, 0}, payload, bytes);
}

void receive_on_copied(struct peer *peer, const struct header *header, const void *payload,
                       size_t bytes)
{
    (void)payload, (void)bytes;
    struct receive *receive = find_pulling(peer, header->tag, header->value);
    if (receive)
        count_received(receive, header->value);
    else
        peer_lose(peer, "it copied data that was never asked for");
}

void receive_on_void(struct peer *peer, const struct header *header, const void *payload,
                     size_t bytes)
{
    struct receive *receive = find_pulling(peer, header->tag, 0);
    int code = header->value ? SINEW_ERR_ABORTED : SINEW_ERR_PEER;
    if (receive)
        end_rendezvous(receive, fail(code, "%.*s", (int)bytes, bytes ? (const char *)payload : ""));
    else
        peer_lose(peer, "it withdrew data that was never asked for");
}

void receives_abandon(struct peer *peer)
{
    struct handles *pulling = &peer->context->p2p->pulling;
    for (uint32_t i = 0; i < pulling->count; i++) {
        struct receive *receive = pulling->slots[i].object;
        if (!receive || receive->peer != peer) continue;
        if (receive->has_invited && peer->state == PEER_LOST && !peer->is_gone) continue;
        /* The farewell of a peer that left in good order may overtake its direct transfer. */
        if (!receive->in_direct_transfer)
            end_rendezvous(receive, fail_peer(peer));
        else if (peer->state == PEER_LOST && peer->link && receive->offer.way == WAY_DIRECT)
            peer->link->transport->ops->cancel_receive(peer->link, &receive->completion);
    }
}

void receives_close(struct p2p *p2p)
{
    for (uint32_t i = 0; i < p2p->pulling.count; i++)
        if (p2p->pulling.slots[i].object)
            end_rendezvous(p2p->pulling.slots[i].object, SINEW_ERR_PEER);
}
