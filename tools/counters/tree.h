/* Merges the hosts' summaries towards the first host. A thread of its own does the talking, from
 * the start, so that a host whose command ends early is heard at once. */
#pragma once

#include "counters/place.h"
#include "counters/summary.h"

/* Returns a descriptor that turns readable once there is nothing more to wait for, or -1. */
int tree_start(const struct place *own);

/* Takes over this host's summary. */
void tree_contribute(json_t *summary);

/* Gives up waiting, and prints what this host holds and no other has taken over. */
void tree_finish(void);
