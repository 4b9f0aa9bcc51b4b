/* The calls that move data: checks each against the contract, and makes a request of it. */
#include "ofi/strict/strict.h"

#include <rdma/fi_tagged.h>

enum { CONTEXT_MARK = 0xc7, REFUSE_ONE_IN = 23 };

struct call {
    struct envelope envelope;
    uint64_t capability;
    bool is_receive;
    fi_addr_t to;
    void *context;
    uint64_t ignore;
    const struct iovec *source;
    void **source_descriptors;
    size_t source_count;
    bool source_is_callers;
    struct iovec target;
    void *target_descriptor;
};

/* Samples the source: enough to catch its reuse, and cheap for large ones. */
static uint64_t checksum_of(const struct request *request)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < request->source_count; i++) {
        const struct iovec *piece = &request->source[i];
        for (size_t at = 0; at < piece->iov_len; at += 1 + at / 16)
            sum = sum * 31 + ((const unsigned char *)piece->iov_base)[at];
    }
    return sum;
}

static bool owns_contexts(const struct endpoint *endpoint)
{
    return endpoint->domain->info->mode & FI_CONTEXT2;
}

void request_free(struct request *request)
{
    for (size_t i = 0; i < COUNT_OF(request->memories); i++)
        if (request->memories[i]) request->memories[i]->uses--;
    free(request);
}

void request_retire(struct endpoint *endpoint, struct request *request)
{
    if (checksum_of(request) != request->checksum)
        violation("a buffer changed before its operation completed");
    if (request->callers_iov && memcmp(request->callers_iov, request->source,
                                       request->source_count * sizeof *request->source) != 0)
        violation("an iovec changed before its operation completed");
    for (size_t i = 0; owns_contexts(endpoint) && i < sizeof(struct fi_context2); i++)
        if (((unsigned char *)request->context)[i] != CONTEXT_MARK)
            violation("a context changed before its operation completed");
    request_free(request);
}

/* A slot is free from here on, so a caller that posts without reading can overrun the queue. */
void request_finish(struct endpoint *endpoint, struct request *request, int error, size_t length)
{
    struct queue *queue = endpoint->queue;
    if (++queue->count > queue->capacity) violation("the completion queue overran");
    --*(request->is_receive ? &endpoint->receives : &endpoint->sends);
    request->error = error;
    request->length = request->is_receive ? length : SIZE_MAX;
    list_remove(&request->item);
    list_append(&queue->finished, &request->item);
}

static int check_buffers(struct endpoint *endpoint, const struct call *call,
                         struct request *request)
{
    const struct fi_info *info = endpoint->domain->info;
    bool is_message = call->envelope.kind <= KIND_TAGGED;
    size_t pieces_max = call->envelope.kind == KIND_ATOMIC ? 2 : info->tx_attr->iov_limit;
    if (call->source_count > pieces_max) return -FI_EINVAL;
    int status =
        memory_check_local(endpoint, &call->target, call->target_descriptor,
                           is_message ? FI_RECV : FI_READ, &request->memories[IOV_MAX_COUNT]);
    for (size_t i = 0; status == 0 && i < call->source_count; i++) {
        void *descriptor = call->source_descriptors ? call->source_descriptors[i] : NULL;
        status = memory_check_local(endpoint, &call->source[i], descriptor,
                                    is_message ? FI_SEND : FI_WRITE, &request->memories[i]);
        request->source[i] = call->source[i];
        request->envelope.bytes += call->source[i].iov_len;
    }
    size_t bytes = max_size(request->envelope.bytes, call->target.iov_len);
    return status == 0 && bytes > info->ep_attr->max_msg_size ? -FI_EMSGSIZE : status;
}

static int check_call(struct endpoint *endpoint, const struct call *call)
{
    if (!endpoint->enabled) return -FI_EOPBADSTATE;
    if (!(endpoint->domain->info->caps & call->capability)) return -FI_EOPNOTSUPP;
    if (contract.tag_bits < 64 && (call->envelope.tag | call->ignore) >> contract.tag_bits)
        return -FI_EINVAL;
    /* No fence, no data with a write, and no injection: Sinew must need none of them. */
    if (call->envelope.flags & ~(FI_COMPLETION | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE))
        return -FI_EBADFLAGS;
    if (owns_contexts(endpoint) && !call->context) violation("an operation has no context");
    return call->is_receive || call->to < endpoint->vector->count ? 0 : -FI_EINVAL;
}

static bool is_full(struct endpoint *endpoint, const struct call *call)
{
    if (call->is_receive) return endpoint->receives == RECEIVE_QUEUE;
    return endpoint->sends == SEND_QUEUE || one_in(endpoint, REFUSE_ONE_IN);
}

static ssize_t post(struct fid_ep *fid, const struct call *call)
{
    struct endpoint *endpoint = (struct endpoint *)fid;
    bool keeps_iov = call->source_is_callers && endpoint->domain->info->mode & FI_ASYNC_IOV;
    struct request draft = {.envelope = call->envelope,
                            .is_receive = call->is_receive,
                            .context = call->context,
                            .ignore = call->ignore,
                            .source_count = call->source_count,
                            .callers_iov = keeps_iov ? call->source : NULL,
                            .target = call->target};
    int status = check_call(endpoint, call);
    if (status == 0) status = check_buffers(endpoint, call, &draft);
    if (status != 0) return status;
    if (is_full(endpoint, call)) return -FI_EAGAIN;

    struct request *request = memcpy(zeroed(sizeof draft), &draft, sizeof draft);
    request->checksum = checksum_of(request);
    for (size_t i = 0; i < COUNT_OF(request->memories); i++)
        if (request->memories[i]) request->memories[i]->uses++;
    if (owns_contexts(endpoint)) memset(call->context, CONTEXT_MARK, sizeof(struct fi_context2));
    ++*(call->is_receive ? &endpoint->receives : &endpoint->sends);
    if (call->is_receive)
        traffic_post(endpoint, request);
    else
        traffic_send(endpoint, &endpoint->vector->names[call->to], request);
    return 0;
}

ssize_t calls_cancel(fid_t fid, void *context)
{
    struct endpoint *endpoint = (struct endpoint *)fid;
    list_for_each (item, &endpoint->posted) {
        struct request *request = container_of(item, struct request, item);
        if (request->context != context) continue;
        request_finish(endpoint, request, FI_ECANCELED, 0);
        return 0;
    }
    return -FI_ENOENT;
}

/* ---- Messages -------------------------------------------------------------------------------- */

static ssize_t send_message(struct fid_ep *endpoint, enum kind kind, struct iovec data,
                            void *descriptor, fi_addr_t to, uint64_t tag, void *context)
{
    return post(endpoint, &(struct call){{kind, .tag = tag},
                                         kind == KIND_SEND ? FI_MSG : FI_TAGGED,
                                         .to = to,
                                         .context = context,
                                         .source = &data,
                                         .source_descriptors = &descriptor,
                                         .source_count = 1});
}

static ssize_t send_plain(struct fid_ep *endpoint, const void *data, size_t bytes, void *descriptor,
                          fi_addr_t to, void *context)
{
    struct iovec piece = {(void *)data, bytes};
    return send_message(endpoint, KIND_SEND, piece, descriptor, to, 0, context);
}

static ssize_t send_tagged(struct fid_ep *endpoint, const void *data, size_t bytes,
                           void *descriptor, fi_addr_t to, uint64_t tag, void *context)
{
    struct iovec piece = {(void *)data, bytes};
    return send_message(endpoint, KIND_TAGGED, piece, descriptor, to, tag, context);
}

static ssize_t send_pieces(struct fid_ep *endpoint, const struct iovec *pieces, void **descriptors,
                           size_t count, fi_addr_t to, void *context)
{
    return post(endpoint, &(struct call){{.kind = KIND_SEND},
                                         FI_MSG,
                                         .to = to,
                                         .context = context,
                                         .source = pieces,
                                         .source_descriptors = descriptors,
                                         .source_count = count,
                                         .source_is_callers = true});
}

static ssize_t receive_plain(struct fid_ep *endpoint, void *data, size_t bytes, void *descriptor,
                             fi_addr_t from, void *context)
{
    (void)from;
    return post(endpoint, &(struct call){{.kind = KIND_SEND},
                                         FI_MSG,
                                         true,
                                         .context = context,
                                         .target = {data, bytes},
                                         .target_descriptor = descriptor});
}

/* Without FI_DIRECTED_RECV, the source is ignored. */
static ssize_t receive_tagged(struct fid_ep *endpoint, void *data, size_t bytes, void *descriptor,
                              fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
    (void)from;
    return post(endpoint, &(struct call){{KIND_TAGGED, .tag = tag},
                                         FI_TAGGED,
                                         true,
                                         .context = context,
                                         .ignore = ignore,
                                         .target = {data, bytes},
                                         .target_descriptor = descriptor});
}

/* ---- One-sided operations -------------------------------------------------------------------- */

static ssize_t access_remote(struct fid_ep *endpoint, enum kind kind,
                             const struct fi_msg_rma *message, uint64_t flags)
{
    if (message->iov_count != 1 || message->rma_iov_count != 1 ||
        message->msg_iov->iov_len != message->rma_iov->len)
        return -FI_EINVAL;
    struct call call = {{kind, .flags = flags, .remote = *message->rma_iov},
                        FI_RMA,
                        .to = message->addr,
                        .context = message->context};
    if (kind == KIND_WRITE) {
        call.source = message->msg_iov;
        call.source_descriptors = message->desc;
        call.source_count = 1;
        call.source_is_callers = true;
    } else {
        call.target = *message->msg_iov;
        call.target_descriptor = message->desc ? *message->desc : NULL;
    }
    return post(endpoint, &call);
}

static ssize_t write_remote(struct fid_ep *endpoint, const struct fi_msg_rma *message,
                            uint64_t flags)
{
    return access_remote(endpoint, KIND_WRITE, message, flags);
}

static ssize_t read_remote(struct fid_ep *endpoint, const struct fi_msg_rma *message,
                           uint64_t flags)
{
    return access_remote(endpoint, KIND_READ, message, flags);
}

static ssize_t compare_atomic(struct fid_ep *endpoint, const void *operand, size_t count,
                              void *operand_descriptor, const void *expected,
                              void *expected_descriptor, void *result, void *result_descriptor,
                              fi_addr_t to, uint64_t address, uint64_t key,
                              enum fi_datatype datatype, enum fi_op op, void *context)
{
    size_t bytes = atomic_width(datatype, op);
    if (!bytes || (op == FI_CSWAP) != (expected != NULL)) return -FI_EOPNOTSUPP;
    if (count != 1) return -FI_EMSGSIZE;
    struct iovec operands[] = {{(void *)operand, bytes}, {(void *)expected, bytes}};
    void *descriptors[] = {operand_descriptor, expected_descriptor};
    struct envelope envelope = {KIND_ATOMIC, .remote = {address, bytes, key}, .datatype = datatype,
                                .op = op};
    return post(endpoint, &(struct call){
                              envelope, FI_ATOMIC, .to = to, .context = context, .source = operands,
                              .source_descriptors = descriptors, .source_count = expected ? 2 : 1,
                              .target = {result, bytes}, .target_descriptor = result_descriptor});
}

static ssize_t fetch_atomic(struct fid_ep *endpoint, const void *operand, size_t count,
                            void *operand_descriptor, void *result, void *result_descriptor,
                            fi_addr_t to, uint64_t address, uint64_t key, enum fi_datatype datatype,
                            enum fi_op op, void *context)
{
    return compare_atomic(endpoint, operand, count, operand_descriptor, NULL, NULL, result,
                          result_descriptor, to, address, key, datatype, op, context);
}

static int has_atomic(struct fid_ep *endpoint, enum fi_datatype datatype, enum fi_op op,
                      size_t *count)
{
    (void)endpoint;
    *count = 1;
    return atomic_width(datatype, op) ? 0 : -FI_EOPNOTSUPP;
}

/* Only the calls that Sinew makes are here. Any other crashes the test. */
void calls_install(struct fid_ep *endpoint)
{
    static struct fi_ops_msg plain = {sizeof plain, .recv = receive_plain, .send = send_plain,
                                      .sendv = send_pieces};
    static struct fi_ops_tagged tagged = {sizeof tagged, .recv = receive_tagged,
                                          .send = send_tagged};
    static struct fi_ops_rma rma = {sizeof rma, .readmsg = read_remote, .writemsg = write_remote};
    static struct fi_ops_atomic atomic = {sizeof atomic, .readwrite = fetch_atomic,
                                          .compwrite = compare_atomic, .readwritevalid = has_atomic,
                                          .compwritevalid = has_atomic};
    endpoint->msg = &plain;
    endpoint->tagged = &tagged;
    endpoint->rma = &rma;
    endpoint->atomic = &atomic;
}
