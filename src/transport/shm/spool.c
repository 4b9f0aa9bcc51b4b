#include "transport/shm/spool.h"

#include "transport/shm/segment.h"

enum { SPOOL_AHEAD = 32 * CACHE_LINE };

#define BYTES_BEFORE_FIRST_TRIAL (8 * MIB)
#define BYTES_BETWEEN_TRIALS (256 * MIB)
#define TRIAL (4 * FIRST_WIDE_SPOOL)

bool spool_is_preferred(struct link *link, size_t bytes)
{
    struct spool *spool = &channel_of(link)->spool;
    if (spool->pieces_on_trial) return true;
    /* A huge message counts for less, since all of it would be on trial. */
    spool->bytes_since_trial += min_size(bytes, TRIAL);
    size_t interval = spool->has_had_trial ? BYTES_BETWEEN_TRIALS : BYTES_BEFORE_FIRST_TRIAL;
    if (spool->bytes_since_trial >= interval) {
        spool->bytes_since_trial = 0;
        spool->has_had_trial = true;
        spool->pieces_on_trial = TRIAL / PIECE;
    }
    return spool->handoff.goes_past_cache;
}

static void read_receipt(struct channel *channel)
{
    /* Acquire: the reader has finished with what this covers before it is written again. */
    channel->spool.position_read =
        atomic_load_explicit(&channel->out->position_read, memory_order_acquire);
}

static bool has_unread_payload(struct channel *channel)
{
    read_receipt(channel);
    return channel->spool.position_read != channel->spool.position && !channel->lost;
}

static void use_spool(struct channel *channel, size_t offset, size_t bytes)
{
    channel->spool.offset = offset;
    channel->spool.bytes = offset ? bytes : 0;
}

static void give_back(struct wide_spool *wide)
{
    wide->borrower->spool.wide = NULL;
    use_spool(wide->borrower, wide->borrower->spool.narrow_offset, NARROW_SPOOL);
    wide->borrower = NULL;
}

void spool_retire(struct channel *channel)
{
    struct wide_spool *wide = channel->spool.wide;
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
        channel->spool.wide = wide;
        use_spool(channel, wide->offset, bytes);
        return;
    }
}

static int find_spool(struct channel *channel)
{
    borrow_wide_spool(channel);
    if (channel->spool.offset) return SINEW_OK;
    int result =
        segment_share(channel->link.transport, NARROW_SPOOL, &channel->spool.narrow_offset);
    use_spool(channel, channel->spool.narrow_offset, NARROW_SPOOL);
    return result;
}

static bool has_room(const struct channel *channel, uint32_t end)
{
    return end - channel->spool.position_read <= channel->spool.bytes;
}

static uint32_t room_before_wrap(const struct channel *channel)
{
    return channel->spool.bytes - (channel->spool.position & (channel->spool.bytes - 1));
}

static char *address_of(const struct channel *channel, uint32_t position)
{
    return channel->link.transport->segment + channel->spool.offset +
           (position & (channel->spool.bytes - 1));
}

int spool_write(struct channel *channel, const void *payload, size_t bytes, struct cell *cell)
{
    int result = likely(channel->spool.wide) ? SINEW_OK : find_spool(channel);
    if (unlikely(result != SINEW_OK)) return result;

    uint32_t start = channel->spool.position;
    if (bytes > room_before_wrap(channel)) start += room_before_wrap(channel);
    uint32_t end = start + round_up(bytes, CACHE_LINE);
    if (unlikely(!has_room(channel, end))) {
        read_receipt(channel);
        if (!has_room(channel, end)) return TRANSPORT_RETRY;
    }

    char *room = address_of(channel, start);
    handoff_copy(&channel->spool.handoff, room, payload, bytes);
    /* A short copy is over before the processor would think of this itself. */
    if (bytes < COPY_LARGE_MIN && has_room(channel, end + SPOOL_AHEAD))
        for (uint32_t at = start; at != end; at += CACHE_LINE)
            prefetch_to_write(address_of(channel, at + SPOOL_AHEAD));
    cell->vessel = VESSEL_SPOOL;
    cell->offset = room - channel->link.transport->segment;
    cell->position = channel->spool.position = end;
    return TRANSPORT_DONE;
}
