#include "transport/verbs/batch.h"

#include "util/error.h"

enum { PACKETS_MAX = 128, HELD_PAYLOAD_MAX = 1024 };

struct batch {
    struct list item; /* in held_batches, and then in sent_batches */
    struct endpoint_link *link;
    peer_id peer;
    int result;
    size_t count;
    size_t bytes;
    struct completion *completions[PACKETS_MAX];
    _Alignas(RECORD_ALIGNMENT) char frame[FRAME_MAX];
};

void batches_init(struct endpoint *endpoint)
{
    list_init(&endpoint->held_batches);
    list_init(&endpoint->sent_batches);
    pool_init(&endpoint->batches, sizeof(struct batch));
}

static void let_go(struct endpoint_link *link, int result)
{
    struct endpoint *endpoint = endpoint_of(&link->link);
    link->batch->result = result;
    list_remove(&link->batch->item);
    list_append(&endpoint->sent_batches, &link->batch->item);
    link->batch = NULL;
}

void batch_abandon(struct endpoint_link *link)
{
    if (!link->batch) return;
    let_go(link, SINEW_ERR_PEER);
    endpoint_of(&link->link)->chores |= CHORES_DUE;
}

static int send_held(struct endpoint_link *link)
{
    const struct record *first = (const struct record *)link->batch->frame;
    int result = endpoint_of(&link->link)
                     ->kind->transmit(link, first, first + 1, link->batch->bytes - sizeof *first);
    if (result != TRANSPORT_RETRY) let_go(link, result);
    return result;
}

static bool has_room(const struct endpoint *endpoint, const struct batch *batch, size_t bytes)
{
    return batch->count < PACKETS_MAX &&
           batch->bytes + round_up(bytes, RECORD_ALIGNMENT) <= endpoint->transport.max_payload;
}

static bool begin_batch(struct endpoint *endpoint, struct endpoint_link *link)
{
    struct batch *batch = link->batch = pool_get(&endpoint->batches);
    if (!batch) return false;
    batch->link = link;
    batch->peer = link->peer;
    batch->count = batch->bytes = 0;
    list_append(&endpoint->held_batches, &batch->item);
    endpoint->chores |= CHORES_DUE;
    return true;
}

static void append(struct endpoint_link *link, const struct packet *packet)
{
    struct batch *batch = link->batch;
    struct record *record = (struct record *)(batch->frame + batch->bytes);
    batch->bytes += sizeof *record + round_up(packet->bytes, RECORD_ALIGNMENT);
    batch->completions[batch->count++] = packet->completion;
    /* The padding would otherwise carry what was meant for another peer. */
    memset(batch->frame + batch->bytes - RECORD_ALIGNMENT, 0, RECORD_ALIGNMENT);
    *record = (struct record){packet->header, link->alias, (uint32_t)packet->bytes};
    if (packet->bytes) memcpy(record + 1, packet->payload, packet->bytes);
}

int batch_offer(struct endpoint_link *link, const struct packet *packet)
{
    struct endpoint *endpoint = endpoint_of(&link->link);
    bool may_wait =
        packet->flags & PACKET_MORE && packet->completion && packet->bytes <= HELD_PAYLOAD_MAX;
    if (link->batch && !(may_wait && has_room(endpoint, link->batch, packet->bytes))) {
        int result = send_held(link);
        if (result != TRANSPORT_RETRY) endpoint->chores |= CHORES_DUE;
        if (result != TRANSPORT_DONE) return result;
    }
    if (!may_wait) return TRANSPORT_DONE;
    /* The first packet of a turn may be the only one, so it does not wait. */
    if (!link->batch && (link->turn != endpoint->turn || !begin_batch(endpoint, link))) {
        link->turn = endpoint->turn;
        return TRANSPORT_DONE;
    }
    append(link, packet);
    return TRANSPORT_POSTED;
}

static int complete(struct endpoint *endpoint, struct batch *batch)
{
    int count = (int)batch->count;
    for (int i = 0; i < count; i++) {
        if (batch->result != SINEW_OK)
            sinew_private_describe("the link to peer %u ended before a packet was sent",
                                   batch->peer);
        batch->completions[i]->done(batch->completions[i], batch->result);
    }
    pool_put(&endpoint->batches, batch);
    return count;
}

int batches_progress(struct endpoint *endpoint)
{
    int completed = 0;
    list_for_each (item, &endpoint->held_batches)
        if (send_held(container_of(item, struct batch, item)->link) == TRANSPORT_RETRY)
            endpoint->chores |= CHORES_WAITING;
    while (!list_empty(&endpoint->sent_batches)) {
        struct batch *batch = list_first(&endpoint->sent_batches, struct batch, item);
        list_remove(&batch->item);
        completed += complete(endpoint, batch);
    }
    return completed;
}
