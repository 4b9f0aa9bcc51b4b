#include "p2p/p2p.h"

#include "p2p/active.h"
#include "p2p/arrival.h"
#include "p2p/breach.h"
#include "p2p/send.h"
#include "util/error.h"

#include <stdlib.h>

static void on_peer_changed(struct peer_watcher *watcher, struct peer *peer)
{
    (void)watcher;
    sends_abandon(peer);
    if (peer->state >= PEER_LEFT) receives_abandon(peer);
    list_for_each (item, &peer->context->comms) {
        sinew_comm *comm = container_of(item, sinew_comm, link);
        int rank = comm_rank_of(comm, peer->id);
        if (rank < 0) continue;
        breach_note_change(comm, peer);
        arrivals_abandon(comm, rank, peer);
    }
}

static void on_peer_met(struct peer *peer)
{
    list_for_each (item, &peer->context->comms)
        breach_note_meeting(container_of(item, sinew_comm, link), peer);
}

static size_t max_payload(const struct route *route)
{
    return route->transport ? route->transport->max_payload : TRANSPORT_PAYLOAD_MIN;
}

int p2p_open(struct context *context)
{
    struct p2p *p2p = calloc(1, sizeof *p2p);
    char *scratch = malloc(max_size(max_payload(&context->shm), max_payload(&context->network)));
    if (!p2p || !scratch) {
        free(p2p);
        free(scratch);
        return fail_memory("a context");
    }
    p2p->scratch = scratch;
    pool_init(&p2p->sends, sizeof(struct send));
    pool_init(&p2p->receives, sizeof(struct receive));
    pool_init(&p2p->tiny_arrivals, sizeof(struct arrival) + TINY_PAYLOAD);
    pool_init(&p2p->offer_arrivals, sizeof(struct arrival) + sizeof(struct offer));
    p2p->watcher.changed = on_peer_changed;
    p2p->watcher.met = on_peer_met;
    list_append(&context->watchers, &p2p->watcher.link);
    context->handlers[PACKET_EAGER] = arrival_on_eager;
    context->handlers[PACKET_OFFER] = arrival_on_offer;
    context->handlers[PACKET_PULL] = send_on_pull;
    context->handlers[PACKET_DATA] = receive_on_data;
    context->handlers[PACKET_ADVANCE] = receive_on_advance;
    context->handlers[PACKET_INVITE] = send_on_invite;
    context->handlers[PACKET_COPIED] = receive_on_copied;
    context->handlers[PACKET_RETRACT] = arrival_on_retract;
    context->handlers[PACKET_VOID] = receive_on_void;
    context->handlers[PACKET_BREACH] = breach_on_packet;
    context->handlers[PACKET_ACTIVE] = active_on_eager;
    context->handlers[PACKET_ACTIVE_OFFER] = active_on_offer;
    context->p2p = p2p;
    return SINEW_OK;
}

bool p2p_has_delivered(const struct context *context)
{
    return context->p2p->unfinished_sends == 0;
}

void p2p_close(struct context *context)
{
    struct p2p *p2p = context->p2p;
    if (!p2p) return;
    receives_close(p2p);
    active_close(context);
    list_remove(&p2p->watcher.link);
    handles_destroy(&p2p->offered);
    handles_destroy(&p2p->pulling);
    pool_destroy(&p2p->sends);
    pool_destroy(&p2p->receives);
    pool_destroy(&p2p->tiny_arrivals);
    pool_destroy(&p2p->offer_arrivals);
    free(p2p->scratch);
    free(p2p);
}
