/* Persistent collectives. Each kind begins its own struct, from malloc(), with a sinew_plan. */
#pragma once

#include "core/comm.h"

struct sinew_plan {
    struct list link;
    sinew_comm *comm;
    unsigned runs; /* unfinished */
    int (*run)(sinew_plan *plan, sinew_request **request);
    void (*release)(sinew_plan *plan); /* frees what it holds; with the lock */
};

/* Checks the pointer that is to get a plan, and clears it. */
int plan_check(sinew_plan **plan);

/* These need the lock. */
void plan_enlist(sinew_plan *plan);
void plan_destroy(sinew_plan *plan);

/* Frees those that the user has not, while the context still has its transports. */
void plans_destroy(sinew_comm *comm);
