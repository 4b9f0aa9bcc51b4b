#include "core/peer.h"

#include "core/credit.h"
#include "core/lookout.h"
#include "core/outbox.h"
#include "util/error.h"

#include <stdlib.h>

/* PEER_LOST says that the sender has given the receiver up. */
static void announce(struct peer *peer)
{
    if (peer->context->state == PEER_LEFT) credits_give_up(peer);
    enum peer_state state = peer->state == PEER_LOST ? PEER_LOST : peer->context->state;
    struct header header = {.route = route_make(PACKET_STATE, 0), .tag = state};
    outbox_notify(peer, header, NULL, 0);
}

int route_connect(struct context *context, struct route *route, peer_id id, struct link **link)
{
    struct link_params params = {.peer = id,
                                 .alias = context->self,
                                 .address = route->addresses + id * route->address_bytes,
                                 .address_bytes = route->address_bytes};
    int result = route->transport->ops->connect(route->transport, &params, link);
    if (result == SINEW_OK) (*link)->peer = id;
    return result;
}

static struct peer *add_peer(struct context *context, peer_id id)
{
    struct peer *peer = calloc(1, sizeof *peer);
    if (!peer) return NULL;
    peer->context = context;
    peer->id = id;
    for (int traffic = 0; traffic < CLASS_COUNT; traffic++)
        peer->credit[traffic] = (struct credit){.available = context->first_credit,
                                                .window = context->first_credit,
                                                .allowed = context->first_credit};
    for (int queue = 0; queue < QUEUE_COUNT; queue++) list_init(&peer->queues[queue]);
    list_init(&peer->backlogged);
    list_init(&peer->changed);
    context->peers[id] = peer;
    return peer;
}

struct peer *peer_create(struct context *context, peer_id id)
{
    struct peer *peer = add_peer(context, id);
    if (!peer) return NULL;
    struct route *route = peer_shares_memory(context, id) ? &context->shm : &context->network;
    peer->max_payload = route->transport->max_payload;
    if (route_connect(context, route, id, &peer->link) != SINEW_OK) {
        peer->link = NULL;
        peer_lose(peer, sinew_last_error());
    }
    if (context->was_missed[id]) peer_lose(peer, "there was no memory to keep what came from it");
    list_for_each (item, &context->watchers) {
        struct peer_watcher *watcher = container_of(item, struct peer_watcher, link);
        if (watcher->met) watcher->met(peer);
    }
    /* Even a rank that only receives makes itself known, so that it hears when the peer leaves. */
    announce(peer);
    return peer;
}

void peer_disconnect(struct peer *peer)
{
    if (peer->link) peer->link->transport->ops->disconnect(peer->link);
    peer->link = NULL;
}

void peer_free(struct peer *peer)
{
    free(peer->why_lost);
    free(peer);
}

static void move_on(struct peer *peer, enum peer_state state)
{
    peer->state = state;
    if (list_empty(&peer->changed)) list_append(&peer->context->changed, &peer->changed);
}

void peer_lose(struct peer *peer, const char *why)
{
    if (peer->state == PEER_LOST) return;
    peer->is_gone =
        peer->state == PEER_LEFT || !peer->link || !peer_shares_memory(peer->context, peer->id);
    if (peer->state == PEER_LEFT) return;
    peer->why_lost = strdup(why);
    peer->context->lost_count++;
    move_on(peer, PEER_LOST);
}

void peer_presume_lost(struct context *context, peer_id id, const char *why)
{
    struct peer *peer = context->peers[id] ? context->peers[id] : add_peer(context, id);
    if (peer)
        peer_lose(peer, why);
    else
        context->was_missed[id] = true;
}

static void note_end(struct peer *peer, const char *why)
{
    peer_lose(peer, why);
    if (!peer->is_gone) move_on(peer, PEER_LOST); /* watchers may have been waiting for this */
    peer->is_gone = true;
}

/* Over a network, this ends the transfers that a silent peer would never finish. Shared memory
 * stays mapped, for collectives and windows that point into it. */
static void part_from(struct peer *peer)
{
    if (peer_shares_memory(peer->context, peer->id))
        announce(peer);
    else
        peer_disconnect(peer);
}

void peer_describe_absence(const struct peer *peer)
{
    if (peer->state == PEER_LOST)
        sinew_private_describe("rank %u was lost: %s", peer->id,
                               peer->why_lost ? peer->why_lost : "out of memory");
    else
        sinew_private_describe("rank %u has called sinew_finalize", peer->id);
}

void peers_announce(struct context *context, enum peer_state state)
{
    context->state = state;
    for (peer_id id = 0; id < context->peer_count; id++)
        if (context->peers[id]) announce(context->peers[id]);
}

void peers_report_changes(struct context *context)
{
    while (!list_empty(&context->changed)) {
        struct peer *peer = list_first(&context->changed, struct peer, changed);
        list_remove(&peer->changed);
        list_init(&peer->changed);
        if (peer->state == PEER_LOST) credits_write_off(peer);
        list_for_each (item, &context->watchers) {
            struct peer_watcher *watcher = container_of(item, struct peer_watcher, link);
            watcher->changed(watcher, peer);
        }
        if (peer->state == PEER_LOST && list_empty(&peer->changed)) part_from(peer);
    }
}

static void on_state(struct peer *peer, const struct header *header, const void *payload,
                     size_t bytes)
{
    (void)payload, (void)bytes;
    if (header->tag == PEER_LOST)
        note_end(peer, "it has given up its link to this rank");
    else if (header->tag > peer->state && header->tag <= PEER_LEFT)
        move_on(peer, header->tag);
}

void peers_open(struct context *context)
{
    context->handlers[PACKET_STATE] = on_state;
}

static struct peer *sender(struct context *context, peer_id id, const struct header *header)
{
    if (unlikely(id >= context->peer_count || id == context->self)) return NULL;
    struct peer *peer = peer_get(context, id);
    /* The packet is dropped, which does no harm only if it is the greeting. */
    if (unlikely(!peer) && (route_kind(header->route) != PACKET_STATE || header->tag != PEER_OPEN))
        context->was_missed[id] = true;
    return peer;
}

static COLD bool is_heard_to_the_end(const struct peer *peer, unsigned kind)
{
    return kind == PACKET_STATE ||
           (peer->state == PEER_LEFT && (kind == PACKET_PARTING || kind == PACKET_CENSUS));
}

static __attribute__((noinline)) bool dispatch(struct context *context, peer_id from,
                                               const struct header *header, const void *payload,
                                               size_t bytes)
{
    struct peer *peer = sender(context, from, header);
    unsigned kind = route_kind(header->route);
    if (unlikely(!peer || (peer->state >= PEER_LEFT && !is_heard_to_the_end(peer, kind))))
        return true;
    if (likely(kind < PACKET_KINDS && route_class(header->route) < CLASS_COUNT))
        context->handlers[kind](peer, header, payload, bytes);
    else
        peer_lose(peer, "it sent a packet of an unknown kind");
    return !context->satisfied;
}

static bool deliver(void *owner, peer_id from, const struct header *header, const void *payload,
                    size_t bytes)
{
    struct context *context = owner;
    if (context->lookout && lookout_catch(context, from, header, payload, bytes)) return false;
    return dispatch(context, from, header, payload, bytes);
}

static void lost(void *owner, peer_id id, const char *why)
{
    struct context *context = owner;
    if (id >= context->peer_count || id == context->self) return;
    peer_presume_lost(context, id, why);
    if (context->peers[id]) note_end(context->peers[id], why);
}

const struct transport_upcalls peer_upcalls = {.deliver = deliver, .lost = lost};
