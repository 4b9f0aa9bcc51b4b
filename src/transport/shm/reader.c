#include "transport/shm/reader.h"

#include "transport/shm/shuttle.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { PAYLOAD_AHEAD = 8 * CACHE_LINE };

static const struct cell *next_packet(const struct channel *channel)
{
    const struct cell *cell = cell_to_read(channel, 0);
    /* Acquire: pairs with the writer's store of the stamp. */
    bool written = atomic_load_explicit(&cell->stamp, memory_order_acquire) == channel->next_stamp;
    return written ? cell : NULL;
}

/* NULL if the cell points outside the segment. */
static char *find_payload(const struct channel *channel, enum vessel vessel, size_t offset,
                          size_t bytes)
{
    const struct transport *own = channel->link.transport;
    bool is_own = vessel == VESSEL_READERS_SHUTTLE;
    size_t limit = is_own ? own->segment_bytes : channel->peer_segment_bytes;
    size_t extent = vessel == VESSEL_SPOOL ? bytes : PIECE;
    if (unlikely(bytes > PIECE || offset > limit || extent > limit - offset)) return NULL;
    return (is_own ? own->segment : channel->peer_segment) + offset;
}

static bool deliver_from_vessel(struct shm *shm, struct channel *channel, const struct cell *cell,
                                size_t bytes)
{
    enum vessel vessel = cell->vessel;
    char *payload = find_payload(channel, vessel, cell->offset, bytes);
    if (unlikely(!payload)) {
        shm->up.lost(shm->owner, channel->peer, "its shared memory was overwritten");
        return true;
    }
    /* The first lines travel while the packet finds its receive. */
    for (size_t at = 0; at < min_size(bytes, PAYLOAD_AHEAD); at += CACHE_LINE)
        __builtin_prefetch(payload + at);
    bool go_on = shm->up.deliver(shm->owner, channel->peer, &cell->header, payload, bytes);
    if (vessel == VESSEL_SPOOL) {
        channel->shuttles.spooled_by_peer++;
        atomic_store_explicit(&channel->in->position_read, cell->position, memory_order_release);
    } else {
        shuttle_keep(channel, (struct shuttle){payload, bytes});
    }
    return go_on;
}

/* False if the owner asks for a pause. */
static ALWAYS_INLINE bool deliver(struct shm *shm, struct channel *channel, const struct cell *cell)
{
    size_t bytes = cell->bytes;
    bool go_on = bytes <= CELL_INLINE ? shm->up.deliver(shm->owner, channel->peer, &cell->header,
                                                        cell->payload, bytes)
                                      : deliver_from_vessel(shm, channel, cell, bytes);
    /* Release, like the store above: the writer may reuse the space once it sees this. */
    atomic_store_explicit(&channel->in->cells_read, channel->next_stamp++, memory_order_release);
    return go_on;
}

static void move_to(struct list *list, struct channel *channel)
{
    list_remove(&channel->watch);
    list_append(list, &channel->watch);
}

static void unwatch(struct shm *shm, struct channel *channel)
{
    atomic_store(&channel->in->unwatched, 1);
    move_to(&shm->unwatched, channel);
}

static COLD void watch_busy_channels(struct shm *shm)
{
    atomic_exchange(&shm->door->summoned, 0);
    list_for_each (item, &shm->unwatched) {
        struct channel *channel = container_of(item, struct channel, watch);
        if (!channel->standing) continue;
        /* A writer that has cleared the flag will not summon again, packet or no packet. */
        if (!next_packet(channel) && atomic_load(&channel->in->unwatched)) continue;
        atomic_store_explicit(&channel->in->unwatched, 0, memory_order_relaxed);
        move_to(&shm->watched, channel);
    }
}

int reader_progress(struct transport *transport)
{
    struct shm *shm = shm_of(transport);
    if (unlikely(atomic_load_explicit(&shm->door->summoned, memory_order_relaxed)))
        watch_busy_channels(shm);

    int delivered = 0;
    list_for_each (item, &shm->watched) {
        struct channel *channel = container_of(item, struct channel, watch);
        const struct cell *cell = NULL;
        for (int turn = 0; turn < RING_CELLS && (cell = next_packet(channel)); turn++) {
            delivered++;
            /* Only in a burst, since a cell that is taken too early has to go back. */
            if (turn > 0) __builtin_prefetch(cell_to_read(channel, CELLS_AHEAD));
            if (deliver(shm, channel, cell)) continue;
            /* A waiter that is satisfied often answers. Its cell can be on the way meanwhile. */
            prefetch_to_write(cell_to_write(channel, 0));
            channel->is_in_burst = false;
            /* The others go first next time. */
            if (item->next != &shm->watched) move_to(&shm->watched, channel);
            return delivered;
        }
    }
    return delivered;
}

void reader_drain(struct channel *channel)
{
    struct shm *shm = shm_of(channel->link.transport);
    const struct cell *cell = NULL;
    while (channel->standing && (cell = next_packet(channel))) deliver(shm, channel, cell);
    move_to(&shm->unwatched, channel);
}

void reader_review(struct shm *shm)
{
    list_for_each (item, &shm->watched) {
        struct channel *channel = container_of(item, struct channel, watch);
        if (channel->stamp_at_review == channel->next_stamp) unwatch(shm, channel);
        channel->stamp_at_review = channel->next_stamp;
    }
    watch_busy_channels(shm);
}

bool reader_arm(struct transport *transport)
{
    struct shm *shm = shm_of(transport);
    atomic_fetch_or(&shm->door->asleep, BY_SOCKET);
    list_for_each (item, &shm->watched) unwatch(shm, container_of(item, struct channel, watch));
    list_for_each (item, &shm->unwatched) {
        struct channel *channel = container_of(item, struct channel, watch);
        if (channel->standing && !atomic_load(&door_of(channel)->has_sleeping_peer))
            atomic_store(&door_of(channel)->has_sleeping_peer, 1);
    }
    watch_busy_channels(shm);
    return list_empty(&shm->watched);
}

static COLD void announce_dozing(struct shm *shm)
{
    list_for_each (item, &shm->unwatched) {
        struct channel *channel = container_of(item, struct channel, watch);
        if (channel->standing) atomic_store(&door_of(channel)->has_dozing_peer, 1);
    }
    shm->peers_know_it_dozes = true;
}

/* Unlike arming, it touches no quiet peer's memory. */
bool reader_prepare_to_doze(struct transport *transport)
{
    struct shm *shm = shm_of(transport);
    atomic_fetch_or(&shm->door->asleep, BY_FUTEX);
    list_for_each (item, &shm->watched) {
        struct channel *channel = container_of(item, struct channel, watch);
        unwatch(shm, channel);
        if (next_packet(channel)) atomic_store(&shm->door->summoned, 1);
    }
    if (!shm->peers_know_it_dozes) announce_dozing(shm);
    return !atomic_load(&shm->door->summoned);
}

void reader_doze(struct transport *transport, int64_t nanoseconds)
{
    atomic_uint *asleep = &shm_of(transport)->door->asleep;
    unsigned ways = atomic_load(asleep);
    if (ways & BY_FUTEX)
        syscall(SYS_futex, asleep, FUTEX_WAIT, ways, &(struct timespec){.tv_nsec = nanoseconds});
}
