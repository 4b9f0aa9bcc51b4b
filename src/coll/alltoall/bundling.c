#include "coll/alltoall/bundling.h"

#include "coll/router.h"

/* Each further part shortens a courier's copying, and gives the adapter a team's messages more. */
static int quickest_parts(const struct model *model, double bundle_bytes, int team_size, int most)
{
    double copying = 2 * bundle_bytes * model->copy_per_byte;
    int parts = 1;
    while (parts < most && copying / parts - copying / (parts + 1) > team_size * model->gap)
        parts++;
    return parts;
}

/* A bundled block saves a message. It costs a copy at either end, and the couriers' time, which is
 * the dearer the fewer they are. A block that is routed costs its bytes again at each further hop.
 */
static size_t largest_worth_bundling(const struct model *model, double ranks, int couriers,
                                     double further_hops)
{
    double on_link = ranks * model->per_byte;
    double per_message = model->overhead;
    double ranks_per_courier = model->crowding > 1 ? 1 : ranks / couriers;
    double per_byte = model->copy_per_byte * (1 + 2 * ranks_per_courier) +
                      further_hops * (on_link + 3 * model->copy_per_byte);
    if (model->is_offloaded) {
        /* Direct blocks keep the adapter and the processors busy at once, and bundles in turn.
         * They also leave while the bundles travel, which hides the sender's half of the overhead.
         */
        per_message /= 2;
        per_byte += on_link;
        if (ranks * model->gap > per_message) per_message = ranks * model->gap;
    }
    return (size_t)(per_message / per_byte);
}

struct bundling bundling_plan(const struct model *model, const struct placement *placement,
                              size_t typical_block, int radix)
{
    int hosts = placement->host_count;
    int size = placement->first[hosts];
    double ranks = (double)size / hosts;
    double bundle_bytes = ranks * ranks * (double)typical_block;

    /* Couriers that take turns on a core add only to the waking. */
    size_t couriers = divide_up(size, (size_t)hosts * model->crowding * model->crowding);
    struct bundling plan = {.team_size = (int)min_size(hosts - 1, couriers)};
    plan.parts = quickest_parts(model, bundle_bytes, plan.team_size,
                                (int)min_size(couriers, placement->smallest_size) / plan.team_size);
    int slots = (int)divide_up(hosts - 1, plan.team_size);
    plan.radix = radix ? radix : model_radix(model, slots, bundle_bytes, plan.team_size);
    /* The first digit is a hop for every slot. */
    double further_hops = router_cost((int)divide_up(slots, plan.radix), plan.radix).hops;
    plan.block_max =
        largest_worth_bundling(model, ranks, plan.team_size * plan.parts, further_hops);
    return plan;
}
