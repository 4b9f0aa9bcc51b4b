#include "p2p/rma/nic.h"

#include "core/outbox.h"
#include "util/copy.h"

#include <stdlib.h>

/* Copying this much costs less than checking the registration cache. */
#define SLOT_BYTES (4 * KIB)
enum { SLOTS = 64 };

static bool open_staging(struct context *context)
{
    struct staging *staging = &context->rma->staging;
    if (likely(staging->region) || staging->has_failed) return staging->region != NULL;
    staging->slots = aligned_alloc(SLOT_BYTES, SLOTS * SLOT_BYTES);
    staging->has_failed =
        !staging->slots ||
        cache_register(&context->memory.cache, range_of(staging->slots, SLOTS * SLOT_BYTES), 0,
                       &staging->region) != SINEW_OK;
    return !staging->has_failed;
}

void nic_close(struct context *context)
{
    cache_deregister(&context->memory.cache, context->rma->staging.region);
    free(context->rma->staging.slots);
}

static int explain(const struct remote *remote, int answer)
{
    return likely(answer >= 0) || !remote->peer ? answer : outbox_fail(remote->peer);
}

static void on_completion(struct completion *completion, int result)
{
    struct flight *flight = container_of(completion, struct flight, completion);
    struct staging *staging = &flight->remote->context->rma->staging;
    if (flight->slot) {
        if (result == SINEW_OK) copy_bytes(flight->local, flight->slot, flight->bytes);
        staging->taken &= ~(UINT64_C(1) << (flight->slot - staging->slots) / SLOT_BYTES);
    }
    flight_end(flight, explain(flight->remote, result));
}

static struct flight *take_off(struct remote *remote, struct operation *operation)
{
    struct flight *flight = flight_create(remote, operation, PATH_NIC);
    if (flight) flight->completion.done = on_completion;
    return flight;
}

/* Takes the provider's answer to a flight. */
static int follow(struct flight *flight, int answer)
{
    if (answer == TRANSPORT_POSTED) return TRANSPORT_DONE;
    struct remote *remote = flight->remote;
    flight->completion.done(&flight->completion, answer < 0 ? TRANSPORT_RETRY : answer);
    return explain(remote, answer);
}

bool nic_prepare(struct operation *operation, const sinew_piece *piece)
{
    struct context *context = operation->request.context;
    const struct transport *transport = rma_nic(context);
    if (!transport) return false;
    if (!transport->needs_local_region || operation->pin) return true;
    if (piece->bytes <= SLOT_BYTES) return open_staging(context);
    operation->pin =
        memory_pin(&context->memory, piece->data, min_size(piece->bytes, transport->max_transfer));
    return operation->pin != NULL;
}

int nic_move(struct operation *operation, sinew_piece *piece)
{
    struct link *link = operation->remote->nic;
    const struct transport *transport = link->transport;
    struct staging *staging = &operation->request.context->rma->staging;
    bool puts = operation->order.verb == VERB_PUT;
    bool staged = transport->needs_local_region && !operation->pin;
    if (staged && staging->taken == UINT64_MAX) return TRANSPORT_RETRY;
    /* A staged put has freed its buffer already. */
    struct flight *flight = take_off(operation->remote, staged && puts ? NULL : operation);
    if (!flight) return fail_memory("a transfer");

    piece->bytes = min_size(piece->bytes, transport->max_transfer);
    struct transfer transfer = {.local = piece->data,
                                .bytes = piece->bytes,
                                .region = pin_region(operation->pin),
                                .key = &operation->key,
                                .offset = piece->offset,
                                .completion = &flight->completion};
    if (staged) {
        int slot = __builtin_ctzll(~staging->taken);
        staging->taken |= UINT64_C(1) << slot;
        transfer.local = flight->slot = staging->slots + slot * SLOT_BYTES;
        transfer.region = staging->region;
        flight->local = piece->data;
        flight->bytes = puts ? 0 : piece->bytes;
        if (puts) copy_bytes(flight->slot, piece->data, piece->bytes);
    }
    int answer = puts ? transport->ops->put(link, &transfer) : transport->ops->get(link, &transfer);
    if (answer != TRANSPORT_RETRY) {
        flight->pin = operation->pin;
        operation->pin = NULL;
    }
    return follow(flight, answer);
}

int nic_flush(struct operation *operation)
{
    struct remote *remote = operation->remote;
    struct flight *flight = take_off(remote, operation);
    if (!flight) return fail_memory("a flush");
    flight->flushes = remote->written[PATH_NIC];
    return follow(flight, remote->nic->transport->ops->flush(remote->nic, &flight->completion));
}

static sinew_type unsigned_type(size_t width)
{
    return width == 8 ? SINEW_UINT64 : SINEW_UINT32;
}

bool nic_has_atomics(const struct context *context, size_t width)
{
    struct transport *transport = rma_nic(context);
    return transport && transport->ops->atomic && context->settings.nic_atomics &&
           transport->ops->has_atomic(transport, ATOMIC_COMPARE_SWAP, unsigned_type(width));
}

/* An adapter's atomics are atomic only among themselves, so even this host's go through it. */
static int connect_on_host(struct remote *remote)
{
    struct context *context = remote->context;
    int result = route_connect(context, &context->network, remote->id.start, &remote->nic);
    remote->owns_nic = result == SINEW_OK;
    if (!remote->owns_nic) remote->nic = NULL;
    return result;
}

/* A loop is over once its swap has succeeded, or has seen a value that needs no change. */
static void on_swapped(struct completion *completion, int result)
{
    struct flight *flight = container_of(completion, struct flight, completion);
    struct operation *operation = flight->operation;
    const struct order *order = &operation->order;
    union word old = flight->old;
    if (result == SINEW_OK && old.u64 != operation->guess.u64 &&
        atomic_outcome(&order->change, old).u64 != old.u64) {
        operation->guess = old;
        operation_resume(operation);
    } else if (result == SINEW_OK) {
        word_write(order->pattern.first.data, old, order->pattern.first.bytes);
    }
    flight->remote->loops--;
    on_completion(completion, result);
}

int nic_atomic(struct operation *operation)
{
    struct remote *remote = operation->remote;
    int result = likely(remote->nic) ? SINEW_OK : connect_on_host(remote);
    if (result != SINEW_OK) return result;
    struct transport *transport = remote->nic->transport;
    const struct change *change = &operation->order.change;
    const sinew_piece *word = &operation->order.pattern.first;
    bool loops = !transport->ops->has_atomic(transport, change->op, change->type);
    struct flight *flight = take_off(remote, loops || word->data ? operation : NULL);
    if (!flight) return fail_memory("an atomic");

    struct atomic atomic = {.op = change->op,
                            .type = change->type,
                            .operand = change->operand.u64,
                            .expected = change->expected.u64,
                            .previous = word->data,
                            .key = &operation->key,
                            .offset = word->offset,
                            .completion = &flight->completion};
    if (loops) {
        if (change->op == ATOMIC_COMPARE_SWAP) operation->guess = change->expected;
        atomic.op = ATOMIC_COMPARE_SWAP;
        atomic.type = unsigned_type(word->bytes);
        atomic.operand = atomic_outcome(change, operation->guess).u64;
        atomic.expected = operation->guess.u64;
        atomic.previous = &flight->old;
        flight->completion.done = on_swapped;
        remote->loops++;
    }
    return follow(flight, transport->ops->atomic(remote->nic, &atomic));
}
