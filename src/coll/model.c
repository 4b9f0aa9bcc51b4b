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
        .copy_per_byte = 1e9 / (settings->copy_bandwidth ? (double)settings->copy_bandwidth
                                                         : COPY_BYTES_PER_SECOND),
        .gap = fabric->gap,
        .crowding = context->crowding > 1 ? context->crowding : 1,
        .is_offloaded = fabric->is_offloaded,
    };
}

static double longer(double a, double b)
{
    return a > b ? a : b;
}

static double shorter(double a, double b)
{
    return a < b ? a : b;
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

enum { TREE_RADIX_MAX = 16 };

/* Below this, what a segment's rendezvous costs outweighs its bytes on any fabric. */
#define SEGMENT_MIN (32 * KIB)

/* A larger segment of a reduction would only take more memory and cache. */
#define SEGMENT_MAX (8 * MIB)

/* What a large message costs besides its bytes. */
static double rendezvous_time(const struct model *model)
{
    return 3 * model->latency + model->overhead;
}

static int tree_depth(int size, int radix)
{
    int depth = 0;
    for (int64_t span = 1; span < size; span *= radix) depth++;
    return depth;
}

/* A level costs one latency, and the parent's share of a message for each child. */
static double tree_time(const struct model *model, int size, int radix, double bytes_to_each)
{
    int children = (radix < size ? radix : size) - 1;
    return tree_depth(size, radix) *
           (model->latency + children * (model->overhead / 2 + bytes_to_each * model->per_byte));
}

static int quickest_tree(const struct model *model, int size, double bytes_to_each)
{
    int best = 2;
    for (int radix = 4; radix <= TREE_RADIX_MAX && radix < 2 * size; radix *= 2)
        if (tree_time(model, size, radix, bytes_to_each) <
            tree_time(model, size, best, bytes_to_each))
            best = radix;
    return best;
}

struct broadcast_shape model_broadcast(const struct model *model, int size, size_t bytes)
{
    struct broadcast_shape best = {quickest_tree(model, size, (double)bytes), max_size(bytes, 1)};
    double least = tree_time(model, size, best.radix, (double)bytes);
    for (size_t segment = SEGMENT_MIN; segment < bytes; segment *= 2) {
        size_t steps = size - 2 + (bytes + segment - 1) / segment;
        double time = (double)steps * (rendezvous_time(model) + (double)segment * model->per_byte);
        if (time >= least) continue;
        least = time;
        best = (struct broadcast_shape){1, segment};
    }
    return best;
}

/* For a multicast's keyed tag, at each end. */
#define PROVING_PER_BYTE 0.5

/* The datagram and the last message each cost a latency. In between, the root's first child sends
 * to all its children, and has handled one packet more. */
double model_multicast_gain(const struct model *model, int size, size_t bytes)
{
    int radix = quickest_tree(model, size, (double)bytes);
    int sends = (tree_depth(size, radix) - 1) * (radix - 1);
    double sending = model->overhead / 2 + (double)bytes * model->per_byte;
    double time = 2 * (model->latency + (double)bytes * PROVING_PER_BYTE) + (sends + 2) * sending;
    return sends ? longer(tree_time(model, size, radix, (double)bytes) - time, 0) : 0;
}

/* All the bytes pass the root's link whatever the radix, and each further level copies some. */
int model_gather(const struct model *model, int size, size_t bytes)
{
    bool is_bulky = (double)bytes * model->per_byte > size * model->overhead;
    return is_bulky && size > 2 ? size : quickest_tree(model, size, 0);
}

bool model_prefers_halving(const struct model *model, int size, size_t bytes, int teams,
                           bool has_root)
{
    int rounds = tree_depth(size, 2);
    double moving = (double)bytes * teams * model->per_byte;
    double combining = 2 * (double)bytes * model->copy_per_byte;
    /* Along a tree a rank only sends or receives. A processor that does both takes twice as long.
     */
    double halving = has_root && !model->is_offloaded ? 2 * moving : moving;
    double saved =
        rounds * (moving + combining) - (1 - 1.0 / size) * (halving + combining + moving);
    return saved > rounds * rendezvous_time(model);
}

size_t model_reducers(const struct model *model, size_t bytes)
{
    enum { GAPS_PER_SHARE = 4 };
    double moving = (double)bytes * model->per_byte;
    return (size_t)longer(moving / (GAPS_PER_SHARE * longer(model->gap, 1)), 1);
}

/* Each segment pays for the rounds of a butterfly again, and all but one hide either their bytes'
 * way over the link or the host's work, which is about three copies. */
size_t model_segments(const struct model *model, int size, size_t bytes)
{
    size_t segments = divide_up(bytes, SEGMENT_MAX);
    if (model->crowding > 1) return segments;
    double rounds = 2 * tree_depth(size, 2) * rendezvous_time(model);
    double link = 2 * (double)bytes * model->per_byte;
    double host = 3 * (double)bytes * model->copy_per_byte;
    for (;; segments++) {
        double count = (double)segments;
        double network = link + count * rounds;
        double time = longer(host, network) + shorter(host, network) / count;
        double next =
            longer(host, network + rounds) + shorter(host, network + rounds) / (count + 1);
        if (next > time - rounds / 2) return segments;
    }
}

/* Both move the same bytes. A ring's further rounds must cost little beside them. */
bool model_prefers_ring(const struct model *model, int size, size_t bytes)
{
    return (double)bytes * model->per_byte > 8.0 * size * rendezvous_time(model);
}

bool model_prefers_bundles(const struct model *model, size_t block_bytes)
{
    return 4 * (double)block_bytes * model->copy_per_byte < model->overhead;
}
