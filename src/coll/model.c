#include "coll/model.h"

#include "coll/router.h"

#define GIGABIT (1e9 / 8)

/* Between cores, where the data is seldom in the copier's own cache. */
#define COPY_BYTES_PER_SECOND 12e9

/* What a message costs besides where its receiver has to give up its core to wait for it. */
#define SLEEP_AND_WAKE 10000

/* Typical of each fabric's current generation. The last row serves for any other. */
static const struct fabric {
    const char *names;
    double latency;
    double overhead;
    double bytes_per_second;
    double gap;
    bool is_offloaded;
} fabrics[] = {
    {"shm", 200, 200, 100 * GIGABIT, 0, false},
    {"rc,dc,ofi:verbs,opx", 1300, 300, 200 * GIGABIT, 10, true},
    {"ud", 1600, 500, 100 * GIGABIT, 20, true},
    {"cxi", 2000, 500, 200 * GIGABIT, 20, true},
    {"efa", 15000, 2000, 100 * GIGABIT, 100, true},
    {"tcp", 25000, 10000, 25 * GIGABIT, 2500, false},
};

struct model model_of(const struct context *context)
{
    const struct settings *settings = &context->settings;
    const char *name = context->network.transport ? context->network.name : "shm";
    const struct fabric *fabric = fabrics;
    while (fabric < fabrics + COUNT_OF(fabrics) - 1 && !settings_list_has(fabric->names, name))
        fabric++;
    double waking = context->crowding > 1 ? SLEEP_AND_WAKE : 0;
    return (struct model){
        .latency = settings->network_latency ? settings->network_latency : fabric->latency,
        .overhead =
            settings->network_overhead ? settings->network_overhead : fabric->overhead + waking,
        .per_byte = 1e9 / (settings->network_bandwidth ? (double)settings->network_bandwidth
                                                       : fabric->bytes_per_second),
        .copy_per_byte = 1e9 / COPY_BYTES_PER_SECOND,
        .gap = fabric->gap,
        .crowding = context->crowding > 1 ? context->crowding : 1,
        .is_offloaded = fabric->is_offloaded,
    };
}

static double longer(double a, double b)
{
    return a > b ? a : b;
}

static double routing_time(const struct model *model, int slots, int radix, double slot_bytes,
                           int routers)
{
    struct routing_cost cost = router_cost(slots, radix);
    double waiting = cost.digits * model->latency;
    double working = cost.messages * model->overhead;
    double time = waiting + working;
    /* Later messages are sent while the first are under way, unless the adapter is the limit. */
    if (model->is_offloaded)
        time = longer(longer(waiting + working / 2, working),
                      waiting + cost.messages * routers * model->gap);
    return time +
           cost.hops * slots * slot_bytes * (routers * model->per_byte + 3 * model->copy_per_byte);
}

int model_radix(const struct model *model, int slots, double slot_bytes, int routers)
{
    int best = slots > 2 ? slots : 2;
    double least = routing_time(model, slots, best, slot_bytes, routers);
    for (int radix = slots - 1; radix >= 2; radix--) {
        double time = routing_time(model, slots, radix, slot_bytes, routers);
        if (time >= least) continue;
        least = time;
        best = radix;
    }
    return best;
}
