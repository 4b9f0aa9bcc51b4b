#include "coll/hold.h"

void hold_post(sinew_comm *comm, struct hold *hold)
{
    hold->place = collective_of(comm, NULL, 0);
    list_append(&comm->collectives->held, &hold->place.link);
}

void hold_release(struct hold *hold)
{
    list_remove(&hold->place.link);
    list_for_each (item, &hold->place.comm->collectives->held) {
        struct collective *collective = container_of(item, struct collective, link);
        if (!collective->step) return;
        list_remove(item);
        collective_admit(collective, collective->request);
    }
}
