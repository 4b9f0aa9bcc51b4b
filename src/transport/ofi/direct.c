#include "transport/ofi/direct.h"

#include "transport/ofi/frame.h"
#include "transport/ofi/region.h"
#include "util/hash.h"

#include <rdma/fi_tagged.h>

/* All that Slingshot has. */
enum { TAG_BITS = 48 };

bool direct_is_possible(const struct fi_info *info)
{
    uint64_t format = info->ep_attr->mem_tag_format;
    return info->caps & FI_TAGGED && (!format || format >> (TAG_BITS - 1));
}

/* Mixing in the sender's number keeps senders apart with no need for directed receives, and mixing
 * in the secret keeps strangers out. */
static uint64_t tag_of(const struct fabric *fabric, peer_id sender, uint64_t match)
{
    return match ^ hash_add(fabric->secret, sender) >> (64 - TAG_BITS);
}

int direct_send(struct link *base, const struct transfer *transfer)
{
    struct fabric_link *link = link_of(base);
    struct fabric *fabric = link->fabric;
    int answer = link_admit(link);
    if (answer != TRANSPORT_DONE) return answer;
    struct operation *send = operation_create(fabric, transfer->completion, operation_complete);
    if (!send) return fail_memory("a transfer");
    ssize_t status = fi_tsend(link->endpoint, transfer->local, transfer->bytes,
                              region_descriptor(transfer->region), link->address,
                              tag_of(fabric, link->alias, transfer->match), send);
    return operation_posted(link, send, SENDING, NULL, status);
}

static void cancel(struct operation *operation)
{
    operation->fabric->is_drained = false;
    fi_cancel(&operation->fabric->endpoint->fid, operation);
}

static void finish_sink(struct operation *operation, int error, size_t bytes)
{
    (void)error, (void)bytes;
    frame_free(operation->frame);
    operation_free(operation);
}

/* The data of a cancelled receive may still come. With nowhere to go, it would block whatever
 * follows it and never complete at its sender. */
static bool post_sink(struct fabric_link *link, const struct operation *receive)
{
    struct fabric *fabric = link->fabric;
    struct frame *frame = NULL;
    if (!fabric->slots[RECEIVING] || frame_create(fabric, receive->bytes, &frame) != SINEW_OK)
        return false;
    struct operation *sink = operation_create(fabric, NULL, finish_sink);
    if (sink) {
        sink->tag = receive->tag;
        sink->frame = frame;
        ssize_t status = fi_trecv(fabric->endpoint, frame->bytes, receive->bytes, frame->descriptor,
                                  FI_ADDR_UNSPEC, sink->tag, 0, sink);
        if (operation_posted(link, sink, RECEIVING, &link->sinks, status) == TRANSPORT_POSTED)
            return true;
    }
    frame_free(frame);
    return false;
}

static void cancel_sinks(struct fabric_link *link, uint64_t tag)
{
    list_for_each (item, &link->sinks) {
        struct operation *sink = container_of(item, struct operation, item);
        if (sink->tag == tag) cancel(sink);
    }
}

static void finish_receive(struct operation *operation, int error, size_t bytes)
{
    if (!error) cancel_sinks(operation->link, operation->tag);
    operation_complete(operation, !error && bytes != operation->bytes ? FI_EMSGSIZE : error, bytes);
}

int direct_receive(struct link *base, const struct transfer *transfer)
{
    struct fabric_link *link = link_of(base);
    struct fabric *fabric = link->fabric;
    if (link->state == LINK_ENDED) return link_failure(link, link->error);
    if (!link_has_slot(link, RECEIVING)) return TRANSPORT_RETRY;
    struct operation *receive = operation_create(fabric, transfer->completion, finish_receive);
    if (!receive) return fail_memory("a transfer");
    receive->tag = tag_of(fabric, link->peer, transfer->match);
    receive->bytes = transfer->bytes;
    cancel_sinks(link, receive->tag);
    ssize_t status =
        fi_trecv(fabric->endpoint, transfer->local, transfer->bytes,
                 region_descriptor(transfer->region), FI_ADDR_UNSPEC, receive->tag, 0, receive);
    return operation_posted(link, receive, RECEIVING, &link->receives, status);
}

void direct_cancel(struct link *base, struct completion *completion)
{
    struct fabric_link *link = link_of(base);
    if (link->state == LINK_ENDED) return;
    list_for_each (item, &link->receives) {
        struct operation *receive = container_of(item, struct operation, item);
        if (receive->completion != completion) continue;
        if (post_sink(link, receive))
            cancel(receive);
        else
            link_end(link, FI_ENOMEM);
    }
}

void direct_abandon(struct fabric_link *link)
{
    list_for_each (item, &link->receives) cancel(container_of(item, struct operation, item));
    list_for_each (item, &link->sinks) cancel(container_of(item, struct operation, item));
}
