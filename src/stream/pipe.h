/* A pipe carries messages in order from an outlet to an inlet, which may be on the same rank.
 *
 * The inlet grants credit for its own pipe alone, and keeps what has no room in the stream yet. So
 * a stalled pipe holds up no other. Inside a host, large pieces are lent instead of sent: the inlet
 * copies them from the outlet's memory once it has room.
 *
 *   packet    to       tag              value          payload
 *   OPEN      inlet    tag or flow      outlet         struct opening
 *   ADOPT     outlet   a plain send     inlet          struct grant
 *   ADOPTED   inlet    outlet           inlet
 *   GRANT     outlet   outlet           inlet          struct grant
 *   PIECE     inlet    message's tag    inlet          data
 *   LOAN      inlet    message's tag    inlet          struct locator
 *   END       inlet    minus the code   inlet          the cause of a failure
 *   VERDICT   outlet   outlet           minus the code the cause of a failure
 */
#pragma once

#include "core/outbox.h"
#include "stream/state.h"

/* The credit that a piece or loan takes, besides a piece's bytes. */
enum { RECORD_COST = 128 };

/* Short enough that the two ends work at the same time. */
#define PIECE_MAX (128 * KIB)

struct opening {
    uint32_t space;
    sinew_type type;
};

/* Both counts run from the pipe's start. */
struct grant {
    uint64_t limit; /* on the cost of what is sent */
    uint64_t taken; /* bytes that have reached their place */
    uint64_t item_mask;
};

/* A piece's or loan's route has its length too, because a provider may carry only a part. */
static inline uint64_t piece_route(enum packet_kind kind, size_t bytes, bool is_last)
{
    return route_make(kind, 0) | (uint64_t)is_last << 8 | (uint64_t)bytes << 32;
}

static inline size_t piece_bytes(uint64_t route)
{
    return route >> 32;
}

static inline bool piece_is_last(uint64_t route)
{
    return route >> 8 & 1;
}

/* A handler that this reaches on the same rank only takes notes, and wakes the other end. */
static inline void pipe_notify(struct streams *streams, struct peer *peer, struct header header,
                               const void *payload, size_t bytes)
{
    if (!peer)
        streams->handlers[route_kind(header.route)](streams, NULL, &header, payload, bytes);
    else if (peer->link)
        outbox_notify(peer, header, payload, bytes);
}

/* Ends the pipe for its outlet. A failure's description goes along. */
static inline void pipe_send_verdict(struct streams *streams, struct peer *peer, uint64_t outlet,
                                     int result)
{
    char text[NOTICE_PAYLOAD_MAX];
    size_t bytes = result == SINEW_OK ? 0 : strnlen(sinew_last_error(), sizeof text);
    memcpy(text, sinew_last_error(), bytes);
    struct header header = {route_make(PACKET_PIPE_VERDICT, 0), outlet, -(int64_t)result};
    pipe_notify(streams, peer, header, text, bytes);
}

/* The failure that an END or VERDICT reports. */
static inline int pipe_failure(int rank, uint64_t negated, const void *text, size_t bytes)
{
    int code = negated > 0 && negated < 256 ? -(int)negated : SINEW_ERR_PEER;
    return fail(code == SINEW_ERR_TIMEOUT ? SINEW_ERR_PEER : code, "on rank %d, %.*s", rank,
                (int)min_size(bytes, ERROR_TEXT_MAX), bytes ? (const char *)text : "");
}

/* `*peer` is NULL for this rank itself. */
static inline int pipe_find_peer(sinew_comm *comm, int rank, struct peer **peer)
{
    *peer = rank == comm->rank ? NULL : peer_get(comm->context, comm_member(comm, rank));
    return *peer || rank == comm->rank ? SINEW_OK : fail_memory("a peer");
}
