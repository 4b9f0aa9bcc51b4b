/* The provider's private state. */
#pragma once

#include "transport/shm/layout.h"
#include "util/copy.h"
#include "util/list.h"

/* Payloads too large for a cell go through a circular spool. A few wide spools are lent to the
 * busy channels; a channel that finds them all taken gets a narrow one, so that a reader who stops
 * reading never holds up the others. */
#define WIDE_SPOOL (256 * KIB)
#define NARROW_SPOOL (32 * KIB)
#define MAX_PAYLOAD (8 * KIB)
enum { WIDE_SPOOLS = 8 };

struct wide_spool {
    size_t offset; /* 0 until first lent */
    struct channel *borrower;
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
    struct channel *claiming; /* the last to use a spool, until it has claimed its next lines */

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
    uint32_t position;   /* counts the bytes that went through any of its spools */
    uint32_t position_read;
    size_t spool;
    uint32_t spool_bytes;
    struct wide_spool *wide;
    size_t narrow;
    struct handoff handoff;
    uint32_t claimed;   /* the position up to which its lines are in this core's cache, */
    uint32_t claim_end; /* and up to which they should be */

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

static inline struct channel *channel_of(struct link *link)
{
    return container_of(link, struct channel, link);
}
