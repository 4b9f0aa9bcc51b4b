#include "transport/shm/spool.h"

#include "transport/shm/segment.h"

enum { SPOOL_AHEAD = 32 * CACHE_LINE };

static void read_receipt(struct channel *channel)
{
    /* Acquire: the reader has finished with what this covers before it is written again. */
    channel->position_read =
        atomic_load_explicit(&channel->out->position_read, memory_order_acquire);
}

static bool has_unread_payload(struct channel *channel)
{
    read_receipt(channel);
    return channel->position_read != channel->position && !channel->lost;
}

static void use_spool(struct channel *channel, size_t offset, size_t bytes)
{
    channel->spool = offset;
    channel->spool_bytes = offset ? bytes : 0;
}

static void give_back(struct wide_spool *wide)
{
    wide->borrower->wide = NULL;
    use_spool(wide->borrower, wide->borrower->narrow, NARROW_SPOOL);
    wide->borrower = NULL;
}

void spool_retire(struct channel *channel)
{
    struct wide_spool *wide = channel->wide;
    if (!wide) return;
    if (has_unread_payload(channel)) wide->offset = 0; /* the peer may yet read it */
    give_back(wide);
}

/* The first that is free or drained, so that few spools take up memory and cache. */
static void borrow_wide_spool(struct channel *channel)
{
    struct shm *shm = shm_of(channel->link.transport);
    for (struct wide_spool *wide = shm->wide; wide < shm->wide + WIDE_SPOOLS; wide++) {
        size_t bytes = wide == shm->wide ? FIRST_WIDE_SPOOL : WIDE_SPOOL;
        if (wide->borrower && has_unread_payload(wide->borrower)) continue;
        if (!wide->offset && segment_share(&shm->transport, bytes, &wide->offset) != SINEW_OK)
            return;
        if (wide->borrower) give_back(wide);
        wide->borrower = channel;
        channel->wide = wide;
        use_spool(channel, wide->offset, bytes);
        return;
    }
}

static int find_spool(struct channel *channel)
{
    borrow_wide_spool(channel);
    if (channel->spool) return SINEW_OK;
    int result = segment_share(channel->link.transport, NARROW_SPOOL, &channel->narrow);
    use_spool(channel, channel->narrow, NARROW_SPOOL);
    return result;
}

static bool has_room(const struct channel *channel, uint32_t end)
{
    return end - channel->position_read <= channel->spool_bytes;
}

static uint32_t room_before_wrap(const struct channel *channel)
{
    return channel->spool_bytes - (channel->position & (channel->spool_bytes - 1));
}

static char *address_of(const struct channel *channel, uint32_t position)
{
    return channel->link.transport->segment + channel->spool +
           (position & (channel->spool_bytes - 1));
}

int spool_write(struct channel *channel, const void *payload, size_t bytes, struct cell *cell)
{
    int result = likely(channel->wide) ? SINEW_OK : find_spool(channel);
    if (unlikely(result != SINEW_OK)) return result;

    uint32_t start = channel->position;
    if (bytes > room_before_wrap(channel)) start += room_before_wrap(channel);
    uint32_t end = start + round_up(bytes, CACHE_LINE);
    if (unlikely(!has_room(channel, end))) {
        read_receipt(channel);
        if (!has_room(channel, end)) return TRANSPORT_RETRY;
    }

    char *room = address_of(channel, start);
    handoff_copy(&channel->handoff, room, payload, bytes);
    /* A short copy is over before the processor would think of this itself. */
    if (bytes < COPY_LARGE_MIN && has_room(channel, end + SPOOL_AHEAD))
        for (uint32_t at = start; at != end; at += CACHE_LINE)
            prefetch_to_write(address_of(channel, at + SPOOL_AHEAD));
    cell->vessel = VESSEL_SPOOL;
    cell->offset = room - channel->link.transport->segment;
    cell->position = channel->position = end;
    return TRANSPORT_DONE;
}
