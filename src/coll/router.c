#include "coll/router.h"

#include "coll/varint.h"

/* The slots whose digit has `value`: runs of `weight`, one in every `weight * radix`. */
#define for_each_slot_of_hop(slot, router, value)                                                  \
    for (int64_t slot = (value) * (router)->weight; (slot) < (router)->ring.slots;                 \
         (slot) = next_slot(router, slot))

static int64_t next_slot(const struct router *router, int64_t slot)
{
    slot++;
    return slot % router->weight ? slot : slot + router->weight * (router->ring.radix - 1);
}

/* Such a slot is on its last hop, and needs no length in front. */
static bool travels_alone(const struct router *router, int value)
{
    return next_slot(router, value * router->weight) >= router->ring.slots && !router->padding;
}

static bool is_still_own(const struct router *router, int64_t slot)
{
    return router->weight == 1 || (!router->ring.shift && slot % router->weight == 0);
}

static int partner(const struct router *router, int value, int direction)
{
    const struct ring_shape *ring = &router->ring;
    int distance =
        (router->weight == 1 ? ring->shift : 0) + ring->stride * value * (int)router->weight;
    return router->ops->rank_at(router, ring_step(ring->place, direction * distance, ring->size));
}

static size_t slot_bytes(struct router *router, int64_t slot)
{
    return is_still_own(router, slot) ? router->ops->measure(router, (int)slot)
                                      : router->held[slot].bytes;
}

static size_t measure_hop(struct router *router, int value)
{
    if (travels_alone(router, value)) return slot_bytes(router, value * router->weight);
    size_t total = 0;
    for_each_slot_of_hop (slot, router, value) {
        size_t bytes = slot_bytes(router, slot);
        total += varint_bytes(bytes) + max_size(bytes, router->padding);
    }
    return total;
}

static char *pack_hop(struct router *router, int value, char *to)
{
    bool alone = travels_alone(router, value);
    for_each_slot_of_hop (slot, router, value) {
        size_t bytes = slot_bytes(router, slot);
        if (!alone) to = varint_write(to, bytes);
        if (is_still_own(router, slot))
            router->ops->write(router, (int)slot, to);
        else
            copy_bytes(to, router->held[slot].data, bytes);
        if (bytes < router->padding) memset(to + bytes, 0, router->padding - bytes);
        to += max_size(bytes, router->padding);
    }
    return to;
}

static struct iovec landing_of_hop(struct router *router, int value)
{
    if (!router->ops->landing || !travels_alone(router, value)) return (struct iovec){0};
    return router->ops->landing(router, (int)(value * router->weight));
}

static void start_batch(struct router *router)
{
    struct flight *flight = &router->flight;
    size_t total = 0;
    for (int value = router->first; value < router->end; value++) {
        flight_receive_parcel(flight, router->channel, partner(router, value, -1),
                              landing_of_hop(router, value),
                              &router->parcels[value - router->first]);
        if (!flight->has_failed) total += measure_hop(router, value);
    }
    if (!scratch_resize(&router->outgoing, total)) flight_fail_memory(flight);
    char *message = router->outgoing.data;
    for (int value = router->first; value < router->end; value++) {
        char *end = flight->has_failed ? message : pack_hop(router, value, message);
        flight_send(flight, router->channel, partner(router, value, 1), message, end - message);
        message = end;
    }
}

static void keep(struct router *router, int64_t slot, const char *data, size_t bytes)
{
    if (slot < router->weight * router->ring.radix)
        router->ops->arrive(router, (int)slot, data, bytes);
    else if (scratch_resize(&router->held[slot], bytes))
        copy_bytes(router->held[slot].data, data, bytes);
    else
        flight_fail_memory(&router->flight);
}

static void unpack_hop(struct router *router, int value, const struct parcel *parcel)
{
    if (travels_alone(router, value)) {
        keep(router, value * router->weight, parcel->data, parcel->status.bytes);
        return;
    }
    struct cursor cursor = cursor_of(parcel->data, parcel->status.bytes);
    for_each_slot_of_hop (slot, router, value) {
        uint64_t bytes = 0;
        const char *data = NULL;
        if (!varint_read(&cursor, &bytes) ||
            !cursor_take(&cursor, max_size(bytes, router->padding), &data)) {
            flight_fail_malformed(&router->flight, parcel->status.source);
            return;
        }
        keep(router, slot, data, bytes);
    }
}

static void finish_batch(struct router *router)
{
    for (int value = router->first; value < router->end; value++) {
        struct parcel *parcel = &router->parcels[value - router->first];
        if (!router->flight.has_failed) unpack_hop(router, value, parcel);
        if (!landing_of_hop(router, value).iov_base) free(parcel->data);
    }
    router->first = router->end;
}

static int values_of_digit(int slots, int radix, int64_t weight)
{
    return (int)min_size(radix, (slots + weight - 1) / weight);
}

bool router_step(struct router *router)
{
    const struct ring_shape *ring = &router->ring;
    while (flight_has_landed(&router->flight)) {
        finish_batch(router);
        if (router->first >= values_of_digit(ring->slots, ring->radix, router->weight)) {
            if (router->weight * ring->radix >= ring->slots) return true;
            router->weight *= ring->radix;
            router->first = 1;
        }
        router->end = (int)min_size(router->first + ring->batch,
                                    values_of_digit(ring->slots, ring->radix, router->weight));
        start_batch(router);
    }
    return false;
}

void router_begin(struct router *router, struct collective *collective)
{
    router->flight = (struct flight){collective, .relays = true};
    router->weight = 1;
    router->first = router->end = router->ring.shift ? 0 : 1;
}

int router_init(struct router *router, const struct router_ops *ops, struct ring_shape ring,
                unsigned channel)
{
    ring.radix = (int)max_size(2, min_size(ring.radix, ring.slots));
    ring.batch = (int)min_size(ring.batch, ring.radix);
    *router = (struct router){.ops = ops, .ring = ring, .channel = channel};
    router->parcels = calloc(ring.batch, sizeof *router->parcels);
    router->held = calloc(ring.slots + 1, sizeof *router->held);
    return router->parcels && router->held ? SINEW_OK : fail_memory("a communicator");
}

void router_destroy(struct router *router)
{
    for (int slot = 0; router->held && slot < router->ring.slots; slot++)
        scratch_free(&router->held[slot]);
    scratch_free(&router->outgoing);
    free(router->held);
    free(router->parcels);
}

struct routing_cost router_cost(int slots, int radix)
{
    struct routing_cost cost = {0};
    for (int64_t weight = 1; weight < slots; weight *= radix) {
        int values = values_of_digit(slots, radix, weight);
        cost.digits++;
        cost.messages += values - 1;
        cost.hops += (values - 1.0) / values;
    }
    return cost;
}
