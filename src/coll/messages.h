/* The messages of a collective. Each carries its length and the signature, which the receiver
 * checks. Between two ranks, those of one channel match in order. */
#pragma once

#include "coll/collective.h"
#include "core/buffer.h"

enum {
    CHANNEL_DATA,
    CHANNEL_BOARD,
    CHANNEL_MAXIMUM,
    CHANNEL_MANIFEST,
    CHANNEL_RECEIPT,
    CHANNEL_ROUTER, /* and on, one for each that runs at the same time */
};

/* A message whose length only its sender knows. */
struct parcel {
    void *data; /* NULL until it has come, unless it was given a place; else for free() */
    sinew_status status;
};

/* Failures are recorded in the flight and its collective. */
void flight_send_buffer(struct flight *flight, unsigned channel, int to, struct buffer source);
void flight_receive_buffer(struct flight *flight, unsigned channel, int from, struct buffer sink);

/* Into `place`, if it has a base. */
void flight_receive_parcel(struct flight *flight, unsigned channel, int from, struct iovec place,
                           struct parcel *parcel);

static inline void flight_send(struct flight *flight, unsigned channel, int to, const void *data,
                               size_t bytes)
{
    flight_send_buffer(flight, channel, to, buffer_of(data, bytes));
}

static inline void flight_receive(struct flight *flight, unsigned channel, int from, void *data,
                                  size_t bytes)
{
    flight_receive_buffer(flight, channel, from, buffer_of(data, bytes));
}

/* The source of a message that is waiting on the channel, or -1. */
int flight_probe(struct flight *flight, unsigned channel);

/* Gives up on a receive, unless it has been matched. Only after the collective has failed. */
void flight_withdraw(struct flight *flight, unsigned channel, int from);

/* For a message that does not parse, or that lacks the memory to be made. */
COLD void flight_fail_malformed(struct flight *flight, int source);
COLD void flight_fail_memory(struct flight *flight);

static inline bool flight_has_landed(const struct flight *flight)
{
    return (flight->sends | flight->receives) == 0;
}
