#include "coll/host/lease.h"

#include "coll/collective.h"
#include "core/outbox.h"

#include <stdlib.h>

#define LEASE_UNIT (4 * KIB)

/* The context lists them in the order of their offsets. */
struct lease {
    struct list link;
    size_t offset;
    size_t bytes;
    bool is_held; /* by this rank */
    int reader_count;
    struct peer **readers;
};

static struct lease *lease_at(struct list *link)
{
    return container_of(link, struct lease, link);
}

static void destroy(struct lease *lease)
{
    list_remove(&lease->link);
    free(lease->readers);
    free(lease);
}

static void on_release(struct peer *peer, const struct header *header, const void *payload,
                       size_t bytes)
{
    (void)payload, (void)bytes;
    list_for_each (item, &peer->context->leases) {
        struct lease *lease = lease_at(item);
        for (int i = 0; lease->offset == header->tag && i < lease->reader_count; i++)
            if (lease->readers[i] == peer)
                lease->readers[i] = lease->readers[--lease->reader_count];
    }
}

void leases_open(struct context *context)
{
    context->handlers[PACKET_RELEASE] = on_release;
}

void leases_close(struct context *context)
{
    list_for_each (item, &context->leases) destroy(lease_at(item));
}

/* A neighbour that is lost may still be running, and writing here. */
static bool has_let_go(const struct peer *reader)
{
    return reader->state == PEER_LEFT || reader->is_gone;
}

static bool is_vacant(struct lease *lease)
{
    while (lease->reader_count && has_let_go(lease->readers[lease->reader_count - 1]))
        lease->reader_count--;
    return !lease->is_held && !lease->reader_count;
}

/* The first that fits, after joining vacant neighbours. `total` gets the bytes of those passed. */
static struct lease *find_vacancy(struct context *context, size_t bytes, size_t *total)
{
    struct lease *run = NULL;
    list_for_each (item, &context->leases) {
        struct lease *lease = lease_at(item);
        *total += lease->bytes;
        if (!is_vacant(lease)) {
            run = NULL;
        } else if (run && run->offset + run->bytes == lease->offset) {
            run->bytes += lease->bytes;
            destroy(lease);
        } else {
            run = lease;
        }
        if (run && run->bytes >= bytes) return run;
    }
    return NULL;
}

/* Gives `lease` its offset, and its place in the list. */
static bool place(struct context *context, struct lease *lease)
{
    size_t total = 0;
    struct lease *vacancy = find_vacancy(context, lease->bytes, &total);
    if (vacancy) {
        lease->offset = vacancy->offset;
        list_append(&vacancy->link, &lease->link);
        vacancy->offset += lease->bytes;
        vacancy->bytes -= lease->bytes;
        if (!vacancy->bytes) destroy(vacancy);
        return true;
    }
    /* The first is always granted, so that a large arena_size needs no other setting. */
    struct transport *shm = context->shm.transport;
    if ((total && total + lease->bytes > context->settings.collective_memory) ||
        shm->ops->share(shm, lease->bytes, &lease->offset) != SINEW_OK)
        return false;
    list_append(&context->leases, &lease->link);
    return true;
}

struct lease *lease_take(const sinew_comm *comm, size_t bytes, size_t *offset)
{
    const struct placement *placement = &comm->collectives->placement;
    struct lease *lease = calloc(1, sizeof *lease);
    if (!lease) return NULL;
    lease->bytes = round_up(bytes, LEASE_UNIT);
    lease->is_held = true;
    lease->readers = calloc(placement->local_size, sizeof(struct peer *));
    if (!lease->readers || !place(comm->context, lease)) {
        free(lease->readers);
        free(lease);
        return NULL;
    }
    const int *ranks = placement_ranks(placement, placement->host);
    for (int i = 0; i < placement->local_size; i++)
        if (ranks[i] != comm->rank)
            lease->readers[lease->reader_count++] =
                comm->context->peers[comm_member(comm, ranks[i])];
    *offset = lease->offset;
    return lease;
}

void lease_end(struct lease *lease)
{
    lease->is_held = false;
}

void lease_release(struct peer *owner, uint64_t offset)
{
    outbox_notify(owner, (struct header){route_make(PACKET_RELEASE, 0), offset, 0}, NULL, 0);
}
