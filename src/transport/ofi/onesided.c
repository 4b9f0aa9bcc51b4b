/* Every write asks to complete only once it is visible at the peer. A flush then has merely to
 * outlast the writes before it, and relies on no ordering or fence. */
#include "transport/ofi/onesided.h"

#include "transport/ofi/frame.h"
#include "transport/ofi/region.h"

#include <inttypes.h>
#include <rdma/fi_atomic.h>

static int locate(const struct region_key *key, uint64_t offset, size_t bytes,
                  struct fi_rma_iov *place)
{
    struct remote_region remote;
    memcpy(&remote, key->bytes, sizeof remote);
    *place = (struct fi_rma_iov){.addr = remote.start + offset, .len = bytes, .key = remote.key};
    if (offset <= remote.bytes && bytes <= remote.bytes - offset) return SINEW_OK;
    return fail(SINEW_ERR_ARGUMENT,
                "%zu bytes at offset %" PRIu64 " do not lie within a region of %" PRIu64 " bytes",
                bytes, offset, remote.bytes);
}

static int admit(struct fabric_link *link, const struct region_key *key, uint64_t offset,
                 size_t bytes, struct fi_rma_iov *place)
{
    int answer = locate(key, offset, bytes, place);
    return answer == SINEW_OK ? link_admit(link) : answer;
}

/* Completes the flushes that no write is ahead of any more. They are never given to libfabric, and
 * so have no `finish`. */
static void complete_flushes(struct fabric_link *link)
{
    while (!list_empty(&link->writes)) {
        struct operation *first = list_first(&link->writes, struct operation, item);
        if (first->finish) return;
        operation_complete(first, first->error, 0);
    }
}

static void fail_later_flushes(struct operation *write, int error)
{
    for (struct list *item = &write->item; item != &write->link->writes; item = item->next) {
        struct operation *flush = container_of(item, struct operation, item);
        if (!flush->finish) flush->error = error;
    }
}

static void finish_write(struct operation *operation, int error, size_t bytes)
{
    struct fabric_link *link = operation->link;
    if (unlikely(error)) fail_later_flushes(operation, error);
    operation_complete(operation, error, bytes);
    complete_flushes(link);
}

int onesided_flush(struct link *base, struct completion *completion)
{
    struct fabric_link *link = link_of(base);
    if (link->state == LINK_ENDED) return link_failure(link, link->error);
    if (list_empty(&link->writes)) return TRANSPORT_DONE;
    struct operation *flush = operation_create(link->fabric, completion, NULL);
    if (!flush) return fail_memory("a flush");
    flush->error = 0;
    flush->link = link;
    list_append(&link->writes, &flush->item);
    return TRANSPORT_POSTED;
}

static int transfer_data(struct fabric_link *link, const struct transfer *transfer, bool writes)
{
    struct fabric *fabric = link->fabric;
    struct fi_rma_iov place;
    int answer = admit(link, transfer->key, transfer->offset, transfer->bytes, &place);
    if (answer != TRANSPORT_DONE || !transfer->bytes) return answer;
    struct operation *access =
        operation_create(fabric, transfer->completion, writes ? finish_write : operation_complete);
    if (!access) return fail_memory("a transfer");
    access->local = (struct iovec){transfer->local, transfer->bytes};
    access->descriptor = region_descriptor(transfer->region);
    access->remote = place;
    struct fi_msg_rma message = {.msg_iov = &access->local,
                                 .desc = &access->descriptor,
                                 .iov_count = 1,
                                 .addr = link->address,
                                 .rma_iov = &access->remote,
                                 .rma_iov_count = 1,
                                 .context = access};
    ssize_t status =
        writes ? fi_writemsg(link->endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
               : fi_readmsg(link->endpoint, &message, FI_COMPLETION);
    return operation_posted(link, access, SENDING, writes ? &link->writes : NULL, status);
}

int onesided_put(struct link *base, const struct transfer *transfer)
{
    return transfer_data(link_of(base), transfer, true);
}

int onesided_get(struct link *base, const struct transfer *transfer)
{
    return transfer_data(link_of(base), transfer, false);
}

static const enum fi_op atomic_ops[] = {
    [ATOMIC_ADD] = FI_SUM, [ATOMIC_SWAP] = FI_ATOMIC_WRITE, [ATOMIC_COMPARE_SWAP] = FI_CSWAP,
    [ATOMIC_MIN] = FI_MIN, [ATOMIC_MAX] = FI_MAX,           [ATOMIC_AND] = FI_BAND,
    [ATOMIC_OR] = FI_BOR,  [ATOMIC_XOR] = FI_BXOR,
};

static const struct word_type {
    enum fi_datatype datatype;
    size_t bytes; /* 0: not a type for atomics */
} word_types[] = {
    [SINEW_INT32] = {FI_INT32, 4},   [SINEW_INT64] = {FI_INT64, 8},
    [SINEW_UINT32] = {FI_UINT32, 4}, [SINEW_UINT64] = {FI_UINT64, 8},
    [SINEW_FLOAT32] = {FI_FLOAT, 4}, [SINEW_FLOAT64] = {FI_DOUBLE, 8},
};

/* Floats are compared and swapped as their bits, as a CPU does it. */
static enum fi_datatype datatype_of(enum atomic_op op, sinew_type type)
{
    if (op != ATOMIC_SWAP && op != ATOMIC_COMPARE_SWAP) return word_types[type].datatype;
    return word_types[type].bytes == sizeof(uint32_t) ? FI_UINT32 : FI_UINT64;
}

bool onesided_has_atomic(struct transport *transport, enum atomic_op op, sinew_type type)
{
    if (type >= COUNT_OF(word_types) || !word_types[type].bytes) return false;
    struct fid_ep *endpoint = fabric_of(transport)->endpoint;
    enum fi_datatype datatype = datatype_of(op, type);
    size_t count = 0;
    int status = op == ATOMIC_COMPARE_SWAP
                     ? fi_compare_atomicvalid(endpoint, datatype, FI_CSWAP, &count)
                     : fi_fetch_atomicvalid(endpoint, datatype, atomic_ops[op], &count);
    return status == 0 && count > 0;
}

/* Lives in a frame, whose memory is registered where that is needed. */
struct atomic_words {
    uint64_t operand;
    uint64_t expected;
    uint64_t fetched;
    void *previous;
    size_t bytes;
};

static void finish_atomic(struct operation *operation, int error, size_t bytes)
{
    struct frame *frame = operation->frame;
    const struct atomic_words *words = (const void *)frame->bytes;
    if (!error && words->previous) memcpy(words->previous, &words->fetched, words->bytes);
    frame_give_back(frame);
    finish_write(operation, error, bytes);
}

/* Always fetches: the answer proves that the word has been changed. */
static ssize_t post_atomic(struct fabric_link *link, const struct atomic *atomic,
                           const struct fi_rma_iov *place, struct operation *fetch)
{
    struct atomic_words *words = (void *)fetch->frame->bytes;
    void *descriptor = fetch->frame->descriptor;
    enum fi_datatype datatype = datatype_of(atomic->op, atomic->type);
    *words = (struct atomic_words){atomic->operand, atomic->expected, .previous = atomic->previous,
                                   .bytes = place->len};
    if (atomic->op == ATOMIC_COMPARE_SWAP)
        return fi_compare_atomic(link->endpoint, &words->operand, 1, descriptor, &words->expected,
                                 descriptor, &words->fetched, descriptor, link->address,
                                 place->addr, place->key, datatype, FI_CSWAP, fetch);
    return fi_fetch_atomic(link->endpoint, &words->operand, 1, descriptor, &words->fetched,
                           descriptor, link->address, place->addr, place->key, datatype,
                           atomic_ops[atomic->op], fetch);
}

int onesided_atomic(struct link *base, const struct atomic *atomic)
{
    struct fabric_link *link = link_of(base);
    struct fabric *fabric = link->fabric;
    struct fi_rma_iov place;
    struct frame *frame = NULL;
    int answer = admit(link, atomic->key, atomic->offset, word_types[atomic->type].bytes, &place);
    if (answer == TRANSPORT_DONE) answer = frame_take(fabric, &frame);
    if (answer != TRANSPORT_DONE) return answer;
    struct operation *fetch = operation_create(fabric, atomic->completion, finish_atomic);
    if (fetch) {
        fetch->frame = frame;
        answer = operation_posted(link, fetch, SENDING, &link->writes,
                                  post_atomic(link, atomic, &place, fetch));
    } else {
        answer = fail_memory("an atomic operation");
    }
    if (answer != TRANSPORT_POSTED) frame_give_back(frame);
    return answer;
}
