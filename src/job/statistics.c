#include "job/statistics.h"

#include "core/trace.h"
#include "p2p/message.h"
#include "stream/pipe.h"
#include "util/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct counted_transport {
    struct transport_ops ops; /* the provider's, but for `send` */
    int (*send)(struct link *link, struct packet *packet);
    struct context *context;
};

struct statistics {
    struct counted_transport shm, network;
    packet_handler *handlers[PACKET_KINDS];
};

/* The bytes of a message or a stream that a packet stands for. A large message counts when it is
 * offered, however its bytes then travel. False for a packet that only steers. */
static bool weigh(const struct header *header, const void *payload, size_t bytes, uint64_t *weight)
{
    unsigned kind = route_kind(header->route);
    *weight = kind == PACKET_PIPE_LOAN ? piece_bytes(header->route) : bytes;
    if ((kind == PACKET_OFFER || kind == PACKET_ACTIVE_OFFER) && bytes >= offer_size(false)) {
        memcpy(weight, (const char *)payload + offsetof(struct offer, bytes), sizeof *weight);
        return true;
    }
    return kind == PACKET_EAGER || kind == PACKET_ACTIVE || kind == PACKET_PIPE_PIECE ||
           kind == PACKET_PIPE_LOAN;
}

static const char *category_of(uint64_t route)
{
    if (route_kind(route) >= PACKET_PIPE_OPEN) return "stream";
    if (route_class(route) == CLASS_TAGGED) return "tagged";
    return route_class(route) == CLASS_ACTIVE ? "active" : "collective";
}

static void count_packet(struct peer *peer, sinew_message_counts *counts,
                         const struct header *header, const void *payload, size_t bytes)
{
    uint64_t weight = 0;
    counts->packets++;
    if (!weigh(header, payload, bytes, &weight)) return;
    counts->messages++;
    counts->bytes += weight;
    const char *name = counts == &peer->traffic.sent ? "sent" : "arrived";
    if (peer->context->trace)
        trace_instant(peer->context, category_of(header->route),
                      (struct trace_subject){name, peer->id, header->tag, (int64_t)weight});
}

static int send_and_count(struct link *link, struct packet *packet)
{
    const struct counted_transport *counted =
        container_of(link->transport->ops, struct counted_transport, ops);
    int answer = counted->send(link, packet);
    struct peer *peer = counted->context->peers[link->peer];
    if (answer == TRANSPORT_RETRY)
        peer->traffic.retries++;
    else if (answer >= 0)
        count_packet(peer, &peer->traffic.sent, &packet->header, packet->payload, packet->bytes);
    return answer;
}

static void count_and_handle(struct peer *peer, const struct header *header, const void *payload,
                             size_t bytes)
{
    count_packet(peer, &peer->traffic.received, header, payload, bytes);
    peer->context->statistics->handlers[route_kind(header->route)](peer, header, payload, bytes);
}

static void step_in_front(struct context *context, struct transport *transport,
                          struct counted_transport *counted)
{
    if (!transport) return;
    *counted = (struct counted_transport){*transport->ops, transport->ops->send, context};
    counted->ops.send = send_and_count;
    transport->ops = &counted->ops;
}

int statistics_check_settings(const struct settings *settings)
{
    if (settings_list_has("off, count, print", settings->statistics)) return SINEW_OK;
    return fail(SINEW_ERR_SETTING,
                "SINEW_STATISTICS cannot be \"%.100s\": the choices are off, count and print",
                settings->statistics);
}

int statistics_open(struct context *context)
{
    if (strcmp(context->settings.statistics, "off") == 0 && !context->trace) return SINEW_OK;
    struct statistics *statistics = context->statistics = calloc(1, sizeof *statistics);
    if (!statistics) return fail_memory("statistics");
    step_in_front(context, context->shm.transport, &statistics->shm);
    step_in_front(context, context->network.transport, &statistics->network);
    for (int kind = 0; kind < PACKET_KINDS; kind++) {
        statistics->handlers[kind] = context->handlers[kind];
        if (context->handlers[kind]) context->handlers[kind] = count_and_handle;
    }
    return SINEW_OK;
}

/* ---- Reporting ------------------------------------------------------------------------------- */

static sinew_traffic no_traffic(const struct context *context, bool on_host)
{
    const struct route *route = on_host ? &context->shm : &context->network;
    if (!route->transport) return (sinew_traffic){0};
    return (sinew_traffic){.transport = on_host ? "shm" : route->name,
                           .device = route->transport->device};
}

static void add_messages(sinew_message_counts *sum, const sinew_message_counts *more)
{
    sum->messages += more->messages;
    sum->bytes += more->bytes;
    sum->packets += more->packets;
}

static void add_peer(sinew_traffic *sum, const struct peer *peer)
{
    if (!peer) return;
    add_messages(&sum->sent, &peer->traffic.sent);
    add_messages(&sum->received, &peer->traffic.received);
    sum->bytes_put += peer->traffic.bytes_put;
    sum->bytes_got += peer->traffic.bytes_got;
    sum->atomics += peer->traffic.atomics;
    sum->retries += peer->traffic.retries;
}

static sinew_traffic traffic_of_peer(const struct context *context, peer_id id)
{
    if (id == context->self) return (sinew_traffic){.transport = "self"};
    sinew_traffic traffic = no_traffic(context, peer_shares_memory(context, id));
    add_peer(&traffic, context->peers[id]);
    return traffic;
}

static sinew_traffic traffic_of_transport(const struct context *context, bool on_host)
{
    sinew_traffic traffic = no_traffic(context, on_host);
    for (peer_id id = 0; id < context->peer_count; id++)
        if (peer_shares_memory(context, id) == on_host) add_peer(&traffic, context->peers[id]);
    return traffic;
}

int sinew_count_traffic(sinew_comm *comm, int rank, sinew_traffic *traffic)
{
    bool is_total = rank == SINEW_HOST_RANKS || rank == SINEW_NETWORK_RANKS;
    if (!comm) return fail_no_comm();
    if (!traffic) return fail(SINEW_ERR_ARGUMENT, "the traffic is NULL");
    if (!is_total && !comm_has_rank(comm, rank)) return fail_rank(comm, "the peer", rank);
    struct context *context = comm->context;
    context_enter(context);
    *traffic = is_total ? traffic_of_transport(context, rank == SINEW_HOST_RANKS)
                        : traffic_of_peer(context, comm_member(comm, rank));
    context_leave(context);
    return SINEW_OK;
}

static void print_line(const struct context *context, const char *peer, sinew_traffic traffic)
{
    if (!traffic.transport) return;
    fprintf(stderr,
            "sinew: rank=%u peer=%s transport=%s messages_sent=%" PRIu64 " bytes_sent=%" PRIu64
            " packets_sent=%" PRIu64 " messages_received=%" PRIu64 " bytes_received=%" PRIu64
            " packets_received=%" PRIu64 " bytes_put=%" PRIu64 " bytes_got=%" PRIu64
            " atomics=%" PRIu64 " retries=%" PRIu64 "\n",
            context->self, peer, traffic.transport, traffic.sent.messages, traffic.sent.bytes,
            traffic.sent.packets, traffic.received.messages, traffic.received.bytes,
            traffic.received.packets, traffic.bytes_put, traffic.bytes_got, traffic.atomics,
            traffic.retries);
}

void statistics_print(const struct context *context)
{
    if (strcmp(context->settings.statistics, "print") != 0) return;
    print_line(context, "all", traffic_of_transport(context, true));
    print_line(context, "all", traffic_of_transport(context, false));
    for (peer_id id = 0; id < context->peer_count; id++) {
        if (!context->peers[id] || id == context->self) continue;
        char name[16];
        snprintf(name, sizeof name, "%u", id);
        print_line(context, name, traffic_of_peer(context, id));
    }
}
