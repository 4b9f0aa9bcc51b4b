#include "coll/maximum.h"

struct barrier {
    struct collective collective;
    struct maximum maximum;
};

static bool step(struct collective *collective)
{
    struct barrier *state = (struct barrier *)collective;
    if (!state->maximum.distance) maximum_begin(&state->maximum, collective, 0);
    return maximum_step(&state->maximum);
}

int sinew_barrier(sinew_comm *comm, sinew_request **request)
{
    if (request) *request = NULL;
    if (!comm) return fail_no_comm();
    struct barrier state = {.collective = collective_of(comm, step, COLLECTIVE_BARRIER)};
    return collective_post(&state.collective, sizeof state, request);
}
