/* Makes a communicator out of any peers, with no help from another communicator or from any process
 * outside it. */
#pragma once

#include "p2p/message.h"

void convening_open(struct context *context);
void convening_close(struct context *context);

struct convocation {
    const peer_id *members; /* by rank, each once, and with this process among them */
    int size;
    /* The same on all members. Convocations that may be under way together have different keys. */
    uint64_t key;
    uint32_t digest; /* of whatever else the members should agree on */
    /* Unless NULL, a member may stay away once a message with this envelope would fail. */
    const struct envelope *summons;
};

/* Every member calls it, with the lock. It fails on all if one fails before it has joined; if one
 * is lost later, it may succeed on some. No packet for a communicator precedes its making. */
int comm_convene(struct context *context, const struct convocation *convocation, sinew_comm **made);

/* Frees any communicator but the world, with the lock and with no word from its other members. */
void comm_dissolve(sinew_comm *comm);
