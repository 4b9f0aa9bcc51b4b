#include "transport/shm/writer.h"

#include "transport/shm/shuttle.h"
#include "transport/shm/spool.h"
#include "util/copy.h"
#include "util/error.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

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

static COLD int summon(struct channel *channel)
{
    atomic_store(&channel->out->unwatched, 0);
    atomic_exchange(&door_of(channel)->summoned, 1);
    writer_wake(&channel->link);
    return TRANSPORT_DONE;
}

static bool is_full(const struct channel *channel)
{
    return channel->cells_written - channel->cells_read == RING_CELLS;
}

/* Or the stores of a burst would wait for their cells one at a time. */
static ALWAYS_INLINE void prefetch_cells(struct channel *channel)
{
    for (uint32_t ahead = channel->is_in_burst ? CELLS_AHEAD : 0; ahead <= CELLS_AHEAD; ahead++)
        prefetch_to_write(cell_to_write(channel, ahead));
    channel->is_in_burst = true;
}

static ALWAYS_INLINE int publish(struct channel *channel, const struct packet *packet,
                                 struct cell *cell)
{
    cell->bytes = packet->bytes;
    /* Word by word, as the caller has just stored it. A wider load could not take those words from
     * the store buffer, and would wait there behind the previous cell's cache miss. */
    const volatile struct header *header = &packet->header;
    cell->header = (struct header){header->route, header->tag, header->value};
    /* Release: the reader that sees the stamp sees the packet. */
    atomic_store_explicit(&cell->stamp, ++channel->cells_written, memory_order_release);
    if (packet->flags & PACKET_MORE) prefetch_cells(channel);

    /* Unfenced, as in writer_wake(): the reader's next review finds a packet that slips by. */
    if (unlikely(atomic_load_explicit(&channel->out->unwatched, memory_order_relaxed)))
        return summon(channel);
    return TRANSPORT_DONE;
}

static __attribute__((noinline)) int send_beside_cell(struct channel *channel,
                                                      struct packet *packet)
{
    struct cell *cell = cell_to_write(channel, 0);
    size_t bytes = min_size(packet->bytes, PIECE);
    bool is_on_trial = channel->spool.pieces_on_trial && bytes == PIECE;
    if (is_on_trial || !shuttle_write(channel, packet->payload, bytes, cell)) {
        int answer = spool_write(channel, packet->payload, bytes, cell);
        if (unlikely(answer != TRANSPORT_DONE)) return answer;
    }
    channel->spool.pieces_on_trial -= is_on_trial;
    packet->bytes = bytes;
    return publish(channel, packet, cell);
}

static ALWAYS_INLINE int send_with_room(struct channel *channel, struct packet *packet)
{
    if (packet->bytes > CELL_INLINE) return send_beside_cell(channel, packet);
    struct cell *cell = cell_to_write(channel, 0);
    copy_bytes(cell->payload, packet->payload, packet->bytes);
    return publish(channel, packet, cell);
}

static __attribute__((noinline)) int send_if_room(struct channel *channel, struct packet *packet)
{
    if (channel->lost) return fail(SINEW_ERR_PEER, "its process has ended");
    /* Acquire: the reader has finished with these cells before they are written again. */
    channel->cells_read = atomic_load_explicit(&channel->out->cells_read, memory_order_acquire);
    if (is_full(channel) || !channel->standing) return TRANSPORT_RETRY;
    return send_with_room(channel, packet);
}

int writer_send(struct link *link, struct packet *packet)
{
    struct channel *channel = channel_of(link);
    if (unlikely(is_full(channel) || !channel->standing)) return send_if_room(channel, packet);
    return send_with_room(channel, packet);
}
