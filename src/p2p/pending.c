#include "p2p/pending.h"

#include "p2p/arrival.h"
#include "p2p/send.h"

#include <inttypes.h>
#include <stdio.h>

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

static const char *obstacle_of(const struct send *send)
{
    enum traffic_class traffic = route_class(send->header.route);
    const struct credit *credit = &send->peer->credit[traffic];
    if (!send_is_unannounced(send))
        return send->is_offered && !send->is_queued
                   ? "to post a receive for it, or to go on with that"
                   : "to take the data";
    if (credit->asked || credit->refused)
        return "to receive earlier messages, which fill this rank's share of its "
               "SINEW_RECEIVE_BUDGET";
    return "to connect, or to empty the transport's queue: it may be making no calls";
}

static void explain_send(const sinew_request *request)
{
    const struct send *send = container_of(request, struct send, request);
    bool is_active = route_class(send->header.route) == CLASS_ACTIVE;
    sinew_private_describe("a send of %zu bytes with %s %" PRIu64 " waits for rank %u %s",
                           send->source.bytes, is_active ? "handler" : "tag", send->header.tag,
                           send->peer->id, obstacle_of(send));
}

static void describe_unmatched(const struct receive *receive)
{
    const sinew_comm *comm = receive->comm;
    int source = receive->entry.source;
    struct suspects senders = {0};
    struct suspects held_back = {0};
    for (int rank = 0; rank < comm->size; rank++) {
        if (source != SINEW_ANY_RANK && rank != source) continue;
        const struct peer *peer = comm->context->peers[comm_member(comm, rank)];
        suspects_add(&senders, comm_member(comm, rank));
        if (peer && peer->credit[CLASS_TAGGED].starved) suspects_add(&held_back, peer->id);
    }
    char tag[32] = "any tag";
    if (receive->entry.tag != SINEW_ANY_TAG)
        snprintf(tag, sizeof tag, "tag %" PRIu64, receive->entry.tag);
    sinew_private_describe("a receive with %s waits for a message from %s", tag,
                           source == SINEW_ANY_RANK ? "any rank" : suspects_text(&senders));
    if (held_back.count)
        sinew_private_describe("%s; unmatched messages fill SINEW_RECEIVE_BUDGET, so %s can send "
                               "no more until some are received",
                               sinew_last_error(), suspects_text(&held_back));
}

static void explain_receive(const sinew_request *request)
{
    const struct receive *receive = container_of(request, struct receive, request);
    if (receive->comm)
        describe_unmatched(receive);
    else
        sinew_private_describe("a receive has matched, and waits for rank %u to send the rest of "
                               "%zu bytes",
                               receive->peer->id, receive->bytes);
}

const struct request_ops pending_send_ops = {cancel_send, explain_send};
const struct request_ops pending_receive_ops = {cancel_receive, explain_receive};

static void add_receiver(const struct send *send, const sinew_comm *comm,
                         enum traffic_class traffic, struct suspects *suspects)
{
    if (send && !send->is_void && send->comm == comm->id &&
        route_class(send->header.route) == traffic)
        suspects_add(suspects, send->peer->id);
}

void pending_add_suspects(const sinew_comm *comm, enum traffic_class traffic,
                          struct suspects *suspects)
{
    list_for_each (item, &comm->matchers[traffic].receives.entries)
        suspects_add(suspects,
                     comm_member(comm, container_of(item, struct match_entry, link)->source));
    const struct handles *offered = &comm->context->p2p->offered;
    for (uint32_t i = 0; i < offered->count; i++)
        add_receiver(offered->slots[i].object, comm, traffic, suspects);
    list_for_each (item, &comm->context->backlogged)
        list_for_each (queued, &container_of(item, struct peer, backlogged)->queues[traffic])
            add_receiver(send_of_outgoing(container_of(queued, struct outgoing, link)), comm,
                         traffic, suspects);
}

int sinew_cancel(sinew_request *request)
{
    if (!request) return SINEW_OK;
    struct context *context = request->context;
    context_enter(context);
    request_cancel(request);
    context_leave(context);
    return SINEW_OK;
}
