#include "p2p/rma/eviction.h"

#include "core/outbox.h"
#include "core/progress.h"

#include <sys/mman.h>

/* A packet's value. Its tag is the serial number of the exposure. */
enum { NOTICE, VACATED };

static sinew_window *window_at(struct list *link)
{
    return container_of(link, sinew_window, link);
}

/* What comes later goes in packets, and fails. */
static void vacate(sinew_window *window, struct target *target)
{
    target->is_vacated = true;
    window->is_all_mapped = false;
    target->mapped = NULL; /* first, so that a thread which reads the new pages finds out */
    if (target->pages.iov_base)
        (void)mmap(target->pages.iov_base, target->pages.iov_len, PROT_READ | PROT_WRITE,
                   MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

void windows_vacate(const struct peer *peer)
{
    if (!peer_shares_memory(peer->context, peer->id)) return;
    list_for_each (item, &peer->context->rma->windows) {
        int rank = comm_rank_of(window_at(item)->comm, peer->id);
        if (rank >= 0) vacate(window_at(item), &window_at(item)->targets[rank]);
    }
}

static void heed_notice(struct peer *peer, const struct header *header)
{
    const sinew_comm *comm = comm_of_route(peer, header->route);
    list_for_each (item, &peer->context->rma->windows) {
        if (window_at(item)->comm != comm) continue;
        struct target *target = &window_at(item)->targets[route_source(header->route)];
        /* A window that is still being made knows no serial numbers. */
        if (target->serial == header->tag || !target->serial) vacate(window_at(item), target);
    }
    outbox_notify(peer, (struct header){route_make(PACKET_EVICTION, 0), header->tag, VACATED}, NULL,
                  0);
}

static void note_vacated(const struct peer *peer, uint64_t serial)
{
    list_for_each (item, &peer->context->rma->windows) {
        sinew_window *window = window_at(item);
        int rank = window->lent_serial == serial ? comm_rank_of(window->comm, peer->id) : -1;
        if (rank >= 0) window->targets[rank].is_tenant = false;
    }
}

static void on_packet(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    (void)payload, (void)bytes;
    if (header->value == NOTICE)
        heed_notice(peer, header);
    else
        note_vacated(peer, header->tag);
}

void evictions_open(struct context *context)
{
    context->handlers[PACKET_EVICTION] = on_packet;
}

static struct peer *peer_of(const sinew_window *window, int rank)
{
    return window->comm->context->peers[comm_member(window->comm, rank)];
}

/* One that finalizes has done with its windows. One that is lost vacates once it hears so. */
static bool have_tenants_gone(void *subject)
{
    const sinew_window *window = subject;
    for (int rank = 0; rank < window->size; rank++) {
        const struct peer *peer = peer_of(window, rank);
        if (window->targets[rank].is_tenant &&
            (peer->state == PEER_OPEN || (peer->state == PEER_LOST && !peer->is_gone)))
            return false;
    }
    return true;
}

void window_evict_neighbours(sinew_window *window)
{
    const sinew_comm *comm = window->comm;
    if (!window->lent_serial) return;
    /* First, so that a neighbour that has vacated gets no further in packets. */
    exposure_destroy(comm->context, window->exposure);
    window->exposure = NULL;
    for (int rank = 0; rank < window->size; rank++) {
        struct peer *peer = peer_of(window, rank);
        if (!peer || !peer_shares_memory(comm->context, peer->id)) continue;
        window->targets[rank].is_tenant = true;
        uint64_t route = route_make(PACKET_EVICTION, 0) | comm_origin(comm, rank);
        outbox_notify(peer, (struct header){route, window->lent_serial, NOTICE}, NULL, 0);
    }
    progress_until(comm->context, have_tenants_gone, window, SINEW_FOREVER);
}
