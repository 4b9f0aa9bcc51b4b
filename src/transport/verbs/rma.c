/* Regions, and the operations on them: put, get, flush and atomics. */
#include "transport/verbs/reliable.h"

#include "util/error.h"

#include <stdlib.h>

/* Below this, a further rail saves less time than its request takes. */
#define STRIPE_MIN (64 * KIB)

struct key {
    uint64_t base;
    uint64_t bytes;
    uint32_t access;
    uint32_t rail_count;
    uint32_t remote_keys[RAILS_MAX];
};

_Static_assert(sizeof(struct key) <= TRANSPORT_KEY_BYTES, "the key must fit");

struct verbs_region {
    struct region region;
    uint32_t rail_count;
    struct ibv_mr *mrs[RAILS_MAX];
};

static unsigned device_access(const struct port *port, unsigned access)
{
    unsigned flags = IBV_ACCESS_LOCAL_WRITE;
    if (access & ACCESS_REMOTE_READ) flags |= IBV_ACCESS_REMOTE_READ;
    /* On iWARP, the answer to a read arrives as a remote write. */
    if (access & ACCESS_REMOTE_WRITE || port_is_iwarp(port)) flags |= IBV_ACCESS_REMOTE_WRITE;
    if (access & ACCESS_REMOTE_ATOMIC && port->device.atomic_cap != IBV_ATOMIC_NONE)
        return flags | IBV_ACCESS_REMOTE_ATOMIC;
    /* Completions and flushes order whatever needs it, so the bus need not. */
    return flags | IBV_ACCESS_RELAXED_ORDERING;
}

int rma_register(struct transport *transport, void *base, size_t bytes, unsigned access,
                 struct region **registered)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    struct verbs_region *region = calloc(1, sizeof *region);
    if (!region) return fail_memory("a region");
    region->region = (struct region){.base = base, .bytes = bytes};
    struct key key = {.base = (uintptr_t)base, .bytes = bytes, .access = access};

    /* Each rail counts against the limit on locked memory, and only the first is a must. */
    size_t wanted = bytes < 2 * STRIPE_MIN ? bytes > 0 : (size_t)endpoint->rail_count;
    int result = SINEW_OK;
    for (size_t i = 0; i < wanted && result == SINEW_OK; i++) {
        struct rail *rail = &endpoint->rails[i];
        result =
            rail_register(rail, base, bytes, device_access(&rail->port, access), &region->mrs[i]);
        if (result == SINEW_OK) key.remote_keys[key.rail_count++] = region->mrs[i]->rkey;
    }
    if (result != SINEW_OK && key.rail_count == 0) {
        free(region);
        return result;
    }
    region->rail_count = key.rail_count;
    memcpy(region->region.key.bytes, &key, sizeof key);
    *registered = &region->region;
    return SINEW_OK;
}

void rma_deregister(struct transport *transport, struct region *base)
{
    (void)transport;
    struct verbs_region *region = (struct verbs_region *)base;
    for (uint32_t i = 0; i < region->rail_count; i++) ibv_dereg_mr(region->mrs[i]);
    free(region);
}

/* The device would refuse too, but end the link for it. */
static int open_key(const struct region_key *sealed, uint64_t offset, size_t bytes, unsigned access,
                    struct key *key)
{
    memcpy(key, sealed->bytes, sizeof *key);
    if (unlikely(!(key->access & access)))
        return fail(SINEW_ERR_ARGUMENT, "the peer's region does not allow this access");
    if (unlikely(offset > key->bytes || bytes > key->bytes - offset))
        return fail(SINEW_ERR_ARGUMENT, "%zu bytes at offset %zu exceed the peer's region of %zu",
                    bytes, (size_t)offset, (size_t)key->bytes);
    return SINEW_OK;
}

static struct operation *operation_new(struct reliable_link *link, struct completion *completion,
                                       int parts)
{
    struct pool *pool = &reliable_of(link->lanes)->operations;
    struct operation *operation = pool_get(pool);
    if (likely(operation))
        *operation = (struct operation){
            .completion = completion, .pool = pool, .parts = parts, .peer = link->base.peer};
    return operation;
}

/* ---- Put and get ----------------------------------------------------------------------------- */

/* Adds the further lanes that are worth using and have room now. Returns how many there are. */
static int gather_lanes(struct reliable_link *link, const struct transfer *transfer,
                        const struct key *key, struct lane *lanes[RAILS_MAX])
{
    size_t rails = min_size(((struct verbs_region *)transfer->region)->rail_count, key->rail_count);
    size_t count = 1;
    for (size_t rail = 1; rail < rails && transfer->bytes / STRIPE_MIN > count; rail++)
        if (lane_spare_queue(&link->lanes[rail])) lanes[count++] = &link->lanes[rail];
    if (count > 1) endpoint_of(&link->base.link)->chores |= CHORES_WAITING;
    return (int)count;
}

static void post_part(struct lane *lane, enum ibv_wr_opcode opcode, const struct transfer *transfer,
                      const struct key *key, size_t start, size_t end, struct operation *operation)
{
    const struct verbs_region *region = (const struct verbs_region *)transfer->region;
    struct ibv_sge piece = {(uintptr_t)transfer->local + start, (uint32_t)(end - start),
                            operation ? region->mrs[lane->rail]->lkey : 0};
    struct ibv_send_wr request;
    request.sg_list = &piece;
    request.num_sge = 1;
    request.opcode = opcode;
    request.send_flags = operation ? 0 : IBV_SEND_INLINE;
    request.wr.rdma.remote_addr = key->base + transfer->offset + start;
    request.wr.rdma.rkey = key->remote_keys[lane->rail];
    lane->needs_flush |= opcode == IBV_WR_RDMA_WRITE;
    queue_post(lane->queue, &request, NULL, operation);
}

static int move(struct reliable_link *link, enum ibv_wr_opcode opcode, unsigned access,
                const struct transfer *transfer)
{
    struct key key;
    int result = open_key(transfer->key, transfer->offset, transfer->bytes, access, &key);
    if (result != SINEW_OK || transfer->bytes == 0) return result;
    struct lane *lanes[RAILS_MAX] = {link->lanes};
    struct queue *queue = lane_queue(link->lanes, true);
    if (!queue) return link_refusal(&link->base);
    if (opcode == IBV_WR_RDMA_WRITE && transfer->bytes <= queue->max_inline) {
        post_part(link->lanes, opcode, transfer, &key, 0, transfer->bytes, NULL);
        return TRANSPORT_DONE;
    }

    int count = gather_lanes(link, transfer, &key, lanes);
    struct operation *operation = operation_new(link, transfer->completion, count);
    if (!operation) return fail_memory("a transfer");
    size_t share = transfer->bytes / count & ~(size_t)(CACHE_LINE - 1);
    for (int i = 0; i < count; i++)
        post_part(lanes[i], opcode, transfer, &key, i * share,
                  i + 1 < count ? (i + 1) * share : transfer->bytes, operation);
    return TRANSPORT_POSTED;
}

int rma_put(struct link *link, const struct transfer *transfer)
{
    return move((struct reliable_link *)link, IBV_WR_RDMA_WRITE, ACCESS_REMOTE_WRITE, transfer);
}

int rma_get(struct link *link, const struct transfer *transfer)
{
    return move((struct reliable_link *)link, IBV_WR_RDMA_READ, ACCESS_REMOTE_READ, transfer);
}

/* An earlier flush that is still in flight has not made its writes visible yet. */
static bool lane_may_hide_writes(const struct lane *lane)
{
    return lane->needs_flush || (lane->state == LANE_USABLE && lane->queue &&
                                 lane->queue->signalled != lane->queue->completed);
}

/* A write completes when the peer's device has it, which may be before its memory has. */
int rma_flush(struct link *base, struct completion *completion)
{
    struct reliable_link *link = (struct reliable_link *)base;
    if (link->base.why) return endpoint_fail_link(&link->base);
    int count = 0;
    for (struct lane *lane = link->lanes; lane < link->lanes + RAILS_MAX; lane++) {
        if (!lane_may_hide_writes(lane)) continue;
        if (!lane_queue(lane, true)) return TRANSPORT_RETRY;
        count++;
    }
    if (count == 0) return TRANSPORT_DONE;

    struct operation *operation = operation_new(link, completion, count);
    if (!operation) return fail_memory("a flush");
    for (struct lane *lane = link->lanes; lane < link->lanes + RAILS_MAX; lane++) {
        if (!lane_may_hide_writes(lane)) continue;
        lane->needs_flush = false;
        lane_read_word(lane, operation);
    }
    return TRANSPORT_POSTED;
}

/* ---- Atomics --------------------------------------------------------------------------------- */

bool rma_has_atomic(struct transport *transport, enum atomic_op op, sinew_type type)
{
    return ((struct reliable *)transport)->has_atomics &&
           (op == ATOMIC_ADD || op == ATOMIC_COMPARE_SWAP) &&
           (type == SINEW_INT64 || type == SINEW_UINT64);
}

/* Always over the first rail, because they are atomic only within one device. */
int rma_atomic(struct link *base, const struct atomic *atomic)
{
    struct reliable_link *link = (struct reliable_link *)base;
    struct send_buffers *buffers = &endpoint_of(base)->send_buffers;
    struct key key;
    int result =
        open_key(atomic->key, atomic->offset, sizeof(uint64_t), ACCESS_REMOTE_ATOMIC, &key);
    if (result != SINEW_OK) return result;
    uint64_t word = key.base + atomic->offset;
    if (word % sizeof word) return fail(SINEW_ERR_ARGUMENT, "an atomic needs an aligned word");
    if (!rma_has_atomic(base->transport, atomic->op, atomic->type))
        return fail(SINEW_ERR_UNSUPPORTED, "the device has no such atomic");

    struct queue *queue = lane_queue(link->lanes, true);
    if (!queue || !buffers->free || queue_has_fair_share(queue)) return link_refusal(&link->base);
    struct operation *operation = operation_new(link, atomic->completion, 1);
    if (!operation) return fail_memory("an atomic");
    operation->previous = atomic->previous;

    struct buffer *buffer = buffer_take(buffers);
    bool adds = atomic->op == ATOMIC_ADD;
    struct ibv_sge piece = {(uintptr_t)buffer->data, sizeof(uint64_t), buffers->key};
    struct ibv_send_wr request = {
        .sg_list = &piece,
        .num_sge = 1,
        .opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
        .wr.atomic = {.remote_addr = word,
                      .compare_add = adds ? atomic->operand : atomic->expected,
                      .swap = adds ? 0 : atomic->operand,
                      .rkey = key.remote_keys[0]}};
    link->lanes->needs_flush = true;
    queue_post(queue, &request, buffer, operation);
    return TRANSPORT_POSTED;
}
