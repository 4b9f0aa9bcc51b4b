#include "transport/shm/reader.h"

#include "transport/shm/writer.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static struct cell *next_packet(const struct channel *channel)
{
    struct cell *cell = &channel->in->cells[(channel->next_stamp - 1) % RING_CELLS];
    /* Acquire: pairs with the writer's store of the stamp. */
    bool written = atomic_load_explicit(&cell->stamp, memory_order_acquire) == channel->next_stamp;
    return written ? cell : NULL;
}

/* False if the owner asks for a pause. */
static bool deliver(struct shm *shm, struct channel *channel, const struct cell *cell)
{
    size_t bytes = cell->bytes;
    bool go_on = true;
    if (bytes <= CELL_INLINE) {
        go_on = shm->up.deliver(shm->owner, channel->peer, &cell->header, cell->payload, bytes);
    } else {
        size_t offset = cell->offset;
        if (likely(offset < channel->peer_segment_bytes &&
                   bytes <= channel->peer_segment_bytes - offset))
            go_on = shm->up.deliver(shm->owner, channel->peer, &cell->header,
                                    channel->peer_segment + offset, bytes);
        else
            shm->up.lost(shm->owner, channel->peer, "its shared memory was overwritten");
        atomic_store_explicit(&channel->in->position_read, cell->position, memory_order_release);
    }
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
            if (deliver(shm, channel, cell)) continue;
            move_to(&shm->watched, channel); /* the others go first next time */
            return delivered;
        }
    }
    if (!delivered && shm->claiming) writer_claim_lines(shm);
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
