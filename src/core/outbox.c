#include "core/outbox.h"

#include "core/service.h"
#include "util/copy.h"
#include "util/error.h"

struct notice {
    struct outgoing outgoing;
    struct pool *pool;
    struct packet packet;
    char payload[NOTICE_PAYLOAD_MAX];
};

void outboxes_open(struct context *context)
{
    pool_init(&context->notices, sizeof(struct notice));
}

int outbox_fail(struct peer *peer)
{
    peer_lose(peer, sinew_last_error());
    return fail_peer(peer);
}

/* A peer that is finalizing still needs control packets, to finish its sends and to know when to
 * go. One that is lost needs to hear that. */
static bool accepts(const struct peer *peer, int queue)
{
    if (queue != QUEUE_CONTROL) return peer->state == PEER_OPEN;
    return peer->link && !(peer->state == PEER_LEFT && peer->is_gone);
}

static void enqueue(struct peer *peer, int queue, struct outgoing *outgoing)
{
    list_append(&peer->queues[queue], &outgoing->link);
    if (list_empty(&peer->backlogged)) list_append(&peer->context->backlogged, &peer->backlogged);
}

static int try_push(struct peer *peer, int queue, struct outgoing *outgoing)
{
    return likely(accepts(peer, queue)) ? outgoing->push(outgoing, peer) : fail_peer(peer);
}

void outbox_submit(struct peer *peer, int queue, struct outgoing *outgoing)
{
    bool first = list_empty(&peer->queues[queue]);
    int answer = first ? try_push(peer, queue, outgoing) : TRANSPORT_RETRY;
    if (answer == TRANSPORT_RETRY)
        enqueue(peer, queue, outgoing);
    else
        outgoing->settle(outgoing, answer);
}

static int push_notice(struct outgoing *outgoing, struct peer *peer)
{
    return outbox_transmit(peer, &container_of(outgoing, struct notice, outgoing)->packet);
}

static void settle_notice(struct outgoing *outgoing, int answer)
{
    (void)answer;
    struct notice *notice = container_of(outgoing, struct notice, outgoing);
    pool_put(notice->pool, notice);
}

static struct notice *enqueue_notice(struct peer *peer, int queue,
                                     int (*push)(struct outgoing *, struct peer *))
{
    struct notice *notice = pool_get(&peer->context->notices);
    if (!notice) {
        peer_lose(peer, "this rank is out of memory");
        return NULL;
    }
    notice->outgoing = (struct outgoing){.push = push, .settle = settle_notice};
    notice->pool = &peer->context->notices;
    enqueue(peer, queue, &notice->outgoing);
    /* No request waits for it, so the program may not come back to send it. */
    atomic_store_explicit(&peer->context->has_notices, true, memory_order_relaxed);
    if (peer->context->offers_guard) service_guard(peer->context);
    return notice;
}

void outbox_notify(struct peer *peer, struct header header, const void *payload, size_t bytes)
{
    if (!accepts(peer, QUEUE_CONTROL)) return;
    struct packet packet = {.header = header, .payload = payload, .bytes = bytes};
    if (list_empty(&peer->queues[QUEUE_CONTROL]) &&
        outbox_transmit(peer, &packet) != TRANSPORT_RETRY)
        return;
    struct notice *notice = enqueue_notice(peer, QUEUE_CONTROL, push_notice);
    if (!notice) return;
    notice->packet = packet;
    notice->packet.payload = notice->payload;
    copy_bytes(notice->payload, payload, bytes);
}

static int push_fence(struct outgoing *outgoing, struct peer *peer)
{
    (void)outgoing;
    return list_empty(&peer->queues[QUEUE_CONTROL]) ? TRANSPORT_DONE : TRANSPORT_RETRY;
}

void outbox_fence(struct peer *peer)
{
    if (list_empty(&peer->queues[QUEUE_CONTROL])) return;
    for (int traffic = 0; traffic < CLASS_COUNT; traffic++)
        enqueue_notice(peer, traffic, push_fence);
}

static int flush_queue(struct peer *peer, int queue)
{
    int pushed = 0;
    for (; !list_empty(&peer->queues[queue]); pushed++) {
        struct outgoing *outgoing = list_first(&peer->queues[queue], struct outgoing, link);
        int answer = try_push(peer, queue, outgoing);
        if (answer == TRANSPORT_RETRY) break;
        list_remove(&outgoing->link);
        outgoing->settle(outgoing, answer);
    }
    return pushed;
}

static int flush_peer(struct peer *peer)
{
    int pushed = flush_queue(peer, QUEUE_CONTROL);
    for (int traffic = 0; traffic < CLASS_COUNT; traffic++) pushed += flush_queue(peer, traffic);
    pushed += flush_queue(peer, QUEUE_BULK);
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        if (!list_empty(&peer->queues[queue])) return pushed;
    list_remove(&peer->backlogged);
    list_init(&peer->backlogged);
    return pushed;
}

int outboxes_flush(struct context *context)
{
    int pushed = 0;
    context->stirred = false;
    list_for_each (item, &context->backlogged)
        pushed += flush_peer(container_of(item, struct peer, backlogged));
    if (list_empty(&context->backlogged))
        atomic_store_explicit(&context->has_notices, false, memory_order_relaxed);
    return pushed + context->stirred;
}
