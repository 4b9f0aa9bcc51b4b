/* The hardware that a simulated job runs on. Times are nanoseconds, and rates bytes per nanosecond,
 * which is GB/s. */
#pragma once

#include <stddef.h>

struct machine {
    const char *name;
    const char *transport; /* what the library is told that the network is */
    size_t max_payload;    /* as the shipped provider has it */
    size_t packet;         /* what software cuts a payload into; 0 where the adapter does that */
    size_t copy_max;       /* a larger payload is sent from the user's buffer, if it may be */

    double latency;     /* from one adapter to another */
    double gap;         /* the least time that a message occupies an adapter */
    double nic_rate;    /* of a host's adapter, each way */
    double link_rate;   /* from one rank to one other */
    double send;        /* processor time for each message or packet sent, */
    double receive;     /* for each received, */
    double poll;        /* for each look at the network, */
    double kernel_byte; /* and for each byte at either end, where a kernel carries them */

    double copy_rate;
    double hop; /* a cache line's way from one core to another */

    int cores;   /* that the whole job takes turns on; 0 gives each rank its own */
    double turn; /* what a rank's turn on a shared core costs, even with nothing to do */
};

/* NULL if there is none. */
const struct machine *machine_named(const char *name);
