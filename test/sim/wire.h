/* The way of a message from one rank to another: its link, the two adapters and the fabric. */
#pragma once

#include "sim/events.h"
#include "sim/ranks.h"
#include "util/list.h"

/* One direction between two ranks. Its parcels arrive in order. */
struct wire {
    struct rank *from;
    struct rank *to;
    struct list waiting;
    double last_arrival;
};

struct parcel {
    struct list link; /* the wire's until it has arrived */
    struct wire *wire;
    size_t unsent;
    size_t unreceived;
    event_handler *on_arrival; /* gets the parcel */
};

void wire_init(struct wire *wire, struct rank *from, struct rank *to);

/* These send from the running rank, at its own time. */
void wire_send_over_network(struct wire *wire, struct parcel *parcel, size_t bytes);
void wire_send_in_host(struct wire *wire, struct parcel *parcel);
