#include "transport/shm/shuttle.h"

#include "transport/shm/segment.h"

/* Shuttles are created only for a peer that sends payloads too, and more than a few. */
enum { PAYLOADS_PER_SHUTTLE = 16 };

static COLD void create(struct channel *channel)
{
    struct shm *shm = shm_of(channel->link.transport);
    size_t offset = 0;
    channel->shuttles.spooled_by_peer = 0;
    if (channel->shuttles.created == SHUTTLES_PER_END ||
        shm->shuttles_created == SHUTTLES_PER_PROCESS ||
        segment_share(&shm->transport, PIECE, &offset) != SINEW_OK)
        return;
    channel->shuttles.created++;
    shm->shuttles_created++;
    shuttle_keep(channel, (struct shuttle){.data = shm->transport.segment + offset});
}

static size_t distance(size_t a, size_t b)
{
    return a > b ? a - b : b - a;
}

/* The latest of those whose warm part is closest to `bytes`. */
static char *take(struct channel *channel, size_t bytes)
{
    struct shuttle *last = &channel->shuttles.held[--channel->shuttles.count];
    struct shuttle *best = last;
    for (struct shuttle *other = last;
         other != channel->shuttles.held && best->warm_bytes != bytes;) {
        other--;
        if (distance(other->warm_bytes, bytes) < distance(best->warm_bytes, bytes)) best = other;
    }
    char *data = best->data;
    for (; best != last; best++) best[0] = best[1];
    return data;
}

bool shuttle_write(struct channel *channel, const void *payload, size_t bytes, struct cell *cell)
{
    if (unlikely(!channel->shuttles.count &&
                 channel->shuttles.spooled_by_peer >= PAYLOADS_PER_SHUTTLE))
        create(channel);
    if (!channel->shuttles.count) return false;

    char *data = take(channel, bytes);
    copy_bytes(data, payload, bytes);
    const struct transport *transport = channel->link.transport;
    size_t offset = (uintptr_t)data - (uintptr_t)transport->segment;
    bool is_own = offset < transport->segment_bytes;
    cell->vessel = is_own ? VESSEL_WRITERS_SHUTTLE : VESSEL_READERS_SHUTTLE;
    cell->offset = is_own ? offset : (size_t)(data - channel->peer_segment);
    return true;
}
