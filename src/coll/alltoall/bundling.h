/* How the bundled all-to-all divides its work, from the cost model. All ranks reach the same plan.
 */
#pragma once

#include "coll/model.h"
#include "coll/placement.h"

struct bundling {
    int parts;        /* into which a host's ranks fall, each with a team of couriers */
    int team_size;    /* they share out the other hosts */
    int radix;        /* of a courier's routing */
    size_t block_max; /* a larger block goes direct */
};

/* For two hosts or more. A `radix` of 0 leaves that to the model too. */
struct bundling bundling_plan(const struct model *model, const struct placement *placement,
                              size_t typical_block, int radix);
