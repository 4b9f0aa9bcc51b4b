/* The provider's private state. */
#pragma once

#include "transport/shm/layout.h"
#include "util/copy.h"
#include "util/list.h"

/* How far ahead each end of a burst prefetches. */
enum { CELLS_AHEAD = 12 };

enum { WIDE_SPOOLS = 8, SHUTTLES_PER_END = 8 };

struct wide_spool {
    size_t offset; /* 0 until first lent */
    struct channel *borrower;
};

/* The one that a channel writes to now; see spool.h. */
struct spool {
    size_t offset;
    uint32_t bytes;
    uint32_t position;        /* counts the bytes that went through any of the channel's spools */
    uint32_t position_read;   /* the last receipt seen */
    struct wide_spool *wide;  /* NULL unless it has borrowed one */
    size_t narrow_offset;     /* 0 until it has needed one */
    size_t bytes_since_trial; /* these three: see spool_is_preferred() */
    unsigned pieces_on_trial;
    bool has_had_trial;
    struct handoff handoff;
};

struct shuttle {
    char *data;
    size_t warm_bytes; /* of the payload that it came with, which are in this core's cache */
};

/* A channel's; see shuttle.h. */
struct shuttles {
    unsigned spooled_by_peer; /* payloads, since this end last wanted another */
    unsigned created;
    unsigned count;
    struct shuttle held[2 * SHUTTLES_PER_END]; /* the latest to come is last */
};

struct shm {
    struct transport transport;
    struct transport_upcalls up;
    void *owner;
    uint64_t secret;

    struct door *door;
    struct list watched;   /* the channels that progress polls */
    struct list unwatched; /* and all the others */
    struct wide_spool wide[WIDE_SPOOLS];
    unsigned shuttles_created;

    int memory; /* the segment's descriptor */
    size_t segment_used;
    size_t blocks_end;
    int listener;
    struct list sockets;
    bool greetings_owed;
    bool has_disconnected;
    bool peers_know_it_dozes; /* all whose channels stand */
};

/* Both directions between this process and one peer. */
struct channel {
    struct link link;
    bool standing;

    struct ring *out;
    uint32_t cells_written;
    uint32_t cells_read; /* the last receipt seen */
    bool is_in_burst;    /* the next cells were prefetched, and no wait has ended here since */
    struct spool spool;
    struct shuttles shuttles;

    struct list watch;
    struct ring *in;
    uint32_t next_stamp;
    uint32_t stamp_at_review;
    peer_id peer;
    bool lost;
    char *peer_segment;
    size_t peer_segment_bytes;
    int peer_memory; /* open while `peer_segment` is mapped */
    int doorbell;    /* one of its sockets, or -1 */
    peer_id alias;
};

static inline struct shm *shm_of(struct transport *transport)
{
    return container_of(transport, struct shm, transport);
}

static inline struct door *door_of(const struct channel *channel)
{
    return (struct door *)channel->peer_segment;
}

/* The cell that is written next, after `skipped` others. */
static inline struct cell *cell_to_write(const struct channel *channel, uint32_t skipped)
{
    return &channel->out->cells[(channel->cells_written + skipped) % RING_CELLS];
}

static inline const struct cell *cell_to_read(const struct channel *channel, uint32_t skipped)
{
    return &channel->in->cells[(channel->next_stamp - 1 + skipped) % RING_CELLS];
}

static inline struct channel *channel_of(struct link *link)
{
    return container_of(link, struct channel, link);
}
