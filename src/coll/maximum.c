#include "coll/maximum.h"

bool maximum_step(struct maximum *maximum)
{
    struct flight *flight = &maximum->flight;
    const sinew_comm *comm = flight->collective->comm;
    for (; flight_has_landed(flight); maximum->distance *= 2) {
        if (maximum->heard > maximum->value) maximum->value = maximum->heard;
        if (maximum->distance >= comm->size) return true;
        flight_send(flight, CHANNEL_MAXIMUM, ring_step(comm->rank, maximum->distance, comm->size),
                    &maximum->value, sizeof maximum->value);
        flight_receive(flight, CHANNEL_MAXIMUM,
                       ring_step(comm->rank, -maximum->distance, comm->size), &maximum->heard,
                       sizeof maximum->heard);
    }
    return false;
}
