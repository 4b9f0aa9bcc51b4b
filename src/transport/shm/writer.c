#include "transport/shm/writer.h"

#include "transport/shm/segment.h"
#include "util/copy.h"
#include "util/error.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A divisible payload goes in pieces, so that the reader copies out while the writer copies in. */
#define PIECE (16 * KIB)
#define CLAIM_MAX (64 * KIB)
enum { LINES_PER_CLAIM = 8 };

/* No fence parts the caller's write from this load, so a peer that is just falling asleep may be
 * missed. It finds the write after its first nap, which is short for that reason. */
void writer_wake(struct link *link)
{
    struct channel *channel = channel_of(link);
    atomic_uint *asleep = &door_of(channel)->asleep;
    if (likely(!atomic_load_explicit(asleep, memory_order_relaxed))) return;
    unsigned ways = atomic_exchange(asleep, 0);
    if (ways & BY_FUTEX) syscall(SYS_futex, asleep, FUTEX_WAKE, INT_MAX);
    if (ways & BY_SOCKET) send(channel->doorbell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void writer_wake_all(struct transport *transport)
{
    struct shm *shm = shm_of(transport);
    atomic_uint *flag = &shm->door->has_sleeping_peer;
    if (unlikely(atomic_load_explicit(flag, memory_order_relaxed)))
        atomic_exchange(flag, 0);
    else if (likely(!atomic_load_explicit(&shm->door->has_dozing_peer, memory_order_relaxed)))
        return;
    /* A sleeper's packets may still be watched here, so it can be on either list. */
    struct list *lists[] = {&shm->watched, &shm->unwatched};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_for_each (item, lists[i]) {
            struct channel *channel = container_of(item, struct channel, watch);
            if (channel->standing) writer_wake(&channel->link);
        }
}

static COLD void summon(struct channel *channel)
{
    atomic_store(&channel->out->unwatched, 0);
    atomic_exchange(&door_of(channel)->summoned, 1);
    writer_wake(&channel->link);
}

static void read_receipts(struct channel *channel)
{
    /* Acquire: the reader has finished with what these cover before it is written again. */
    channel->cells_read = atomic_load_explicit(&channel->out->cells_read, memory_order_acquire);
    channel->position_read =
        atomic_load_explicit(&channel->out->position_read, memory_order_acquire);
}

static bool has_unread_payload(struct channel *channel)
{
    read_receipts(channel);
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

void writer_retire(struct channel *channel)
{
    struct shm *shm = shm_of(channel->link.transport);
    if (shm->claiming == channel) shm->claiming = NULL;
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
        if (wide->borrower && has_unread_payload(wide->borrower)) continue;
        if (!wide->offset && segment_share(&shm->transport, WIDE_SPOOL, &wide->offset) != SINEW_OK)
            return;
        if (wide->borrower) give_back(wide);
        wide->borrower = channel;
        channel->wide = wide;
        use_spool(channel, wide->offset, WIDE_SPOOL);
        return;
    }
}

static bool spool_has_room(const struct channel *channel, uint32_t end)
{
    return end - channel->position_read <= channel->spool_bytes;
}

static uint32_t room_before_wrap(const struct channel *channel)
{
    return channel->spool_bytes - (channel->position & (channel->spool_bytes - 1));
}

static int find_spool(struct channel *channel)
{
    borrow_wide_spool(channel);
    if (channel->spool) return SINEW_OK;
    int result = segment_share(channel->link.transport, NARROW_SPOOL, &channel->narrow);
    use_spool(channel, channel->narrow, NARROW_SPOOL);
    return result;
}

/* The next payload is taken to be as long as this one. */
static void plan_claim(struct channel *channel, uint32_t end, const struct packet *packet)
{
    struct shm *shm = shm_of(channel->link.transport);
    size_t ahead = shm->claiming == channel && packet->flags & PACKET_DIVISIBLE
                       ? channel->claim_end - channel->position
                       : 0;
    channel->claimed = end;
    channel->claim_end = end + min_size(ahead + (end - channel->position), CLAIM_MAX);
    shm->claiming = channel->handoff.goes_past_cache ? NULL : channel;
}

void writer_claim_lines(struct shm *shm)
{
    struct channel *channel = shm->claiming;
    for (int i = 0; i < LINES_PER_CLAIM && channel->claimed != channel->claim_end; i++) {
        if (!spool_has_room(channel, channel->claimed + CACHE_LINE)) {
            read_receipts(channel);
            return;
        }
        prefetch_to_write(shm->transport.segment + channel->spool +
                          (channel->claimed & (channel->spool_bytes - 1)));
        channel->claimed += CACHE_LINE;
    }
    if (channel->claimed == channel->claim_end) shm->claiming = NULL;
}

static int spool_payload(struct channel *channel, struct packet *packet, struct cell *cell)
{
    int result = likely(channel->wide) ? SINEW_OK : find_spool(channel);
    if (unlikely(result != SINEW_OK)) return result;

    size_t bytes = packet->bytes;
    if (packet->flags & PACKET_DIVISIBLE) bytes = min_size(bytes, PIECE);
    uint32_t start = channel->position;
    if (bytes > room_before_wrap(channel)) start += room_before_wrap(channel);
    uint32_t end = start + round_up(bytes, CACHE_LINE);
    if (unlikely(!spool_has_room(channel, end))) {
        read_receipts(channel);
        if (!spool_has_room(channel, end)) return TRANSPORT_RETRY;
    }

    size_t offset = channel->spool + (start & (channel->spool_bytes - 1));
    handoff_copy(&channel->handoff, channel->link.transport->segment + offset, packet->payload,
                 bytes);
    plan_claim(channel, end, packet);
    packet->bytes = bytes;
    cell->offset = offset;
    cell->position = channel->position = end;
    return TRANSPORT_DONE;
}

static COLD int check_room(struct channel *channel)
{
    if (channel->lost) return fail(SINEW_ERR_PEER, "its process has ended");
    read_receipts(channel);
    bool full = channel->cells_written - channel->cells_read == RING_CELLS;
    return full || !channel->standing ? TRANSPORT_RETRY : TRANSPORT_DONE;
}

int writer_send(struct link *link, struct packet *packet)
{
    struct channel *channel = channel_of(link);
    if (unlikely(channel->cells_written - channel->cells_read == RING_CELLS ||
                 !channel->standing)) {
        int result = check_room(channel);
        if (result != TRANSPORT_DONE) return result;
    }

    struct cell *cell = &channel->out->cells[channel->cells_written % RING_CELLS];
    if (packet->bytes <= CELL_INLINE) {
        copy_bytes(cell->payload, packet->payload, packet->bytes);
    } else {
        int result = spool_payload(channel, packet, cell);
        if (unlikely(result != TRANSPORT_DONE)) return result;
    }
    cell->bytes = packet->bytes;
    cell->header = packet->header;
    /* Release: the reader that sees the stamp sees the packet. */
    atomic_store_explicit(&cell->stamp, ++channel->cells_written, memory_order_release);

    /* Unfenced, as in writer_wake(): the reader's next review finds a packet that slips by. */
    if (unlikely(atomic_load_explicit(&channel->out->unwatched, memory_order_relaxed)))
        summon(channel);
    return TRANSPORT_DONE;
}
