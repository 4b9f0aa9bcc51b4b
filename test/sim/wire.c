#include "sim/wire.h"

#include <math.h>

/* An adapter serves its busy links in turn, this much at a time. */
#define PIECE (16 * KIB)

/* The fabric's own headers. */
enum { FRAMING = 40 };

void wire_init(struct wire *wire, struct rank *from, struct rank *to)
{
    *wire = (struct wire){from, to, .last_arrival = 0};
    list_init(&wire->waiting);
}

static double keep_order(struct wire *wire, double arrival)
{
    return wire->last_arrival = fmax(wire->last_arrival, arrival + disorder_delay());
}

/* Takes an adapter for a piece, as soon as it is free. Returns the start. */
static double occupy(double *until, size_t piece)
{
    double start = fmax(*until, events_now());
    *until = start + fmax(sim.machine->gap, (double)piece / sim.machine->nic_rate);
    return start;
}

static size_t next_piece(size_t *left)
{
    size_t piece = min_size(*left, PIECE);
    *left -= piece;
    return piece;
}

static void receive_piece(void *subject)
{
    struct parcel *parcel = subject;
    struct host *host = parcel->wire->to->host;
    occupy(&host->receives_until, next_piece(&parcel->unreceived));
    if (!parcel->unreceived) event_at(host->receives_until, parcel->on_arrival, parcel);
}

static void finish_piece(void *subject);

static void send_piece(struct wire *wire)
{
    struct parcel *parcel = list_first(&wire->waiting, struct parcel, link);
    struct host *host = wire->from->host;
    size_t piece = next_piece(&parcel->unsent);
    double start = occupy(&host->sends_until, piece);
    double end = fmax(host->sends_until, start + (double)piece / sim.machine->link_rate);
    /* The receiving adapter takes its own time over the piece, while this one is still at it. */
    double head = end - (host->sends_until - start);
    event_at(end, finish_piece, wire);
    event_at(keep_order(wire, head + sim.machine->latency), receive_piece, parcel);
}

static void finish_piece(void *subject)
{
    struct wire *wire = subject;
    struct parcel *parcel = list_first(&wire->waiting, struct parcel, link);
    if (!parcel->unsent) list_remove(&parcel->link);
    if (!list_empty(&wire->waiting)) send_piece(wire);
}

static void hand_to_adapter(void *subject)
{
    struct parcel *parcel = subject;
    bool was_idle = list_empty(&parcel->wire->waiting);
    list_append(&parcel->wire->waiting, &parcel->link);
    if (was_idle) send_piece(parcel->wire);
}

void wire_send_over_network(struct wire *wire, struct parcel *parcel, size_t bytes)
{
    parcel->wire = wire;
    parcel->unsent = parcel->unreceived = FRAMING + bytes;
    event_at(job_time(), hand_to_adapter, parcel);
}

void wire_send_in_host(struct wire *wire, struct parcel *parcel)
{
    parcel->wire = wire;
    event_at(keep_order(wire, job_time() + sim.machine->hop), parcel->on_arrival, parcel);
}
