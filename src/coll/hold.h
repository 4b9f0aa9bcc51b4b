/* A place in a communicator's order for a series of collectives whose number is not yet known.
 *
 * What is posted after a hold gets no sequence number until its release, so the holder's own
 * collectives, however late, come first on every rank. All of this needs the lock. */
#pragma once

#include "coll/collective.h"

struct hold {
    struct collective place; /* has no step */
};

void hold_post(sinew_comm *comm, struct hold *hold);

static inline bool hold_is_first(const struct hold *hold)
{
    return hold->place.comm->collectives->held.next == &hold->place.link;
}

/* For the first. */
void hold_release(struct hold *hold);

/* Between these, the first hold's owner may make the public calls for collectives, with a request,
 * although it has the lock and is inside a turn. They only queue. */
static inline void hold_begin_posting(struct context *context)
{
    atomic_store_explicit(&context->holding_thread, __builtin_thread_pointer(),
                          memory_order_relaxed);
}

static inline void hold_end_posting(struct context *context)
{
    atomic_store_explicit(&context->holding_thread, NULL, memory_order_relaxed);
}
