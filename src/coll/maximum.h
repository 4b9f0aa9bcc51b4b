/* The largest of one number from each rank, and so also a barrier. Dissemination: after the round
 * at distance d, a rank has heard from the 2d - 1 ranks before it. */
#pragma once

#include "coll/messages.h"

struct maximum {
    struct flight flight;
    uint64_t value; /* this rank's, and in the end the largest */
    uint64_t heard;
    int distance;
};

static inline void maximum_begin(struct maximum *maximum, struct collective *collective,
                                 uint64_t value)
{
    *maximum = (struct maximum){{collective, .relays = true}, .value = value, .distance = 1};
}

/* True when it has finished. */
bool maximum_step(struct maximum *maximum);
