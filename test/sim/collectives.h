/* One round of a collective other than the all-to-all, with its result checked. */
#pragma once

#include "sim/trial.h"

/* The trial's `bytes` is one rank's block, rounded down to 64-bit words. The root moves on with
 * the round's `number`. */
void collective_round(const struct trial *trial, sinew_comm *world, int number);

/* Whether some buffer of the call has a block for each rank. */
bool collective_has_blocks(enum call call);
