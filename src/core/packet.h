/* How the core fills a packet's header. */
#pragma once

#include "transport/transport.h"

enum packet_kind {
    PACKET_STATE,     /* tag: the sender's enum peer_state */
    PACKET_CREDIT,    /* tag: bytes granted */
    PACKET_HUNGRY,    /* asks for credit */
    PACKET_RECALL,    /* asks for unused credit back */
    PACKET_SURRENDER, /* tag: bytes given back */
    PACKET_EAGER,     /* a whole message */
    PACKET_OFFER,     /* rendezvous: announces a message */
    PACKET_PULL,      /* rendezvous: asks for part of it */
    PACKET_DATA,      /* rendezvous: tag is the receive's handle, value the offset */
    PACKET_ADVANCE,   /* rendezvous: the first data of the latest offer, sent unasked */
    PACKET_INVITE,    /* rendezvous: asks the sender to copy a part into mapped memory */
    PACKET_COPIED,    /* rendezvous: tag is the receive's handle, value the bytes copied */
    PACKET_ACTIVE,    /* as PACKET_EAGER and PACKET_OFFER, for active messages */
    PACKET_ACTIVE_OFFER,
    PACKET_PUT, /* from here to PACKET_ANSWER, see p2p/rma/packets.h */
    PACKET_GET,
    PACKET_ATOMIC,
    PACKET_FLUSH,
    PACKET_ANSWER,
    PACKET_GRANT,        /* gives or takes back an adapter's key; tag is the serial number */
    PACKET_EVICTION,     /* see p2p/rma/eviction.c */
    PACKET_INTRODUCTION, /* see job/convene.c */
    PACKET_RELEASE,      /* tag: the offset of a lease that the sender no longer reads */
    PACKET_RETRACT, /* asks to forget an offer that is still unmatched; tag is the send's handle */
    PACKET_VOID,    /* the data that was pulled will not come; tag is the receive's handle */
    PACKET_BREACH,  /* see p2p/breach.c */
    PACKET_CENSUS,  /* see job/census.c */
    PACKET_PARTING, /* see job/parting.c */
    PACKET_PIPE_OPEN, /* from here to PACKET_PIPE_VERDICT, see stream/pipe.h */
    PACKET_PIPE_ADOPT,
    PACKET_PIPE_ADOPTED,
    PACKET_PIPE_GRANT,
    PACKET_PIPE_PIECE,
    PACKET_PIPE_LOAN,
    PACKET_PIPE_END,
    PACKET_PIPE_VERDICT,
    PACKET_INQUIRY, /* these two: see coll/dispute.c */
    PACKET_VERDICT,
    PACKET_KINDS,
};

/* Each class has its own credits and backlog, so that none can block another. */
enum traffic_class { CLASS_TAGGED, CLASS_COLLECTIVE, CLASS_ACTIVE, CLASS_COUNT };

/* Where a packet is bound. From the low bits up: kind 6, class 2, communicator 24, source
 * rank 32. */
static inline uint64_t route_make(enum packet_kind kind, enum traffic_class traffic)
{
    return (uint64_t)kind | (uint64_t)traffic << 6;
}

enum { COMM_IDS = 1 << 24 };

static inline uint64_t route_origin(uint32_t comm, int rank)
{
    return (uint64_t)comm << 8 | (uint64_t)rank << 32;
}

static inline unsigned route_kind(uint64_t route)
{
    return route & 63;
}

static inline enum traffic_class route_class(uint64_t route)
{
    return route >> 6 & 3;
}

static inline uint32_t route_comm(uint64_t route)
{
    return (uint32_t)route >> 8;
}

static inline uint32_t route_source(uint64_t route)
{
    return route >> 32;
}
