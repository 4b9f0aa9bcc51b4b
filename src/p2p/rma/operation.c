#include "p2p/rma/operation.h"

#include "p2p/rma/nic.h"
#include "p2p/rma/packets.h"
#include "p2p/send.h"

#include <stdlib.h>

enum { BOTH_PATHS = 1 << PATH_NIC | 1 << PATH_PACKETS };

static struct operation *create(struct context *context, const struct order *order)
{
    struct rma *rma = context->rma;
    struct operation *operation = pool_get(&rma->operations);
    if (!operation) return NULL;
    *operation = (struct operation){.order = *order, .holds = 1};
    request_init(&operation->request, context, &rma->operations);
    rma->unfinished++;
    if (order->tally) ++*order->tally;
    return operation;
}

static void finish(struct operation *operation)
{
    struct context *context = operation->request.context;
    memory_unpin(&context->memory, &operation->pin);
    if (operation->owns_pieces) free((void *)operation->order.pattern.pieces);
    if (operation->order.tally) --*operation->order.tally;
    context->rma->unfinished--;
    request_complete(&operation->request, SINEW_OK);
}

static void on_part_done(sinew_request *part);

/* Makes `operation` last until `part` is done. */
static void adopt(struct operation *operation, sinew_request *part)
{
    operation->holds++;
    part->user = operation;
    part->on_done = on_part_done;
}

/* True if the operation is now the notification's to finish. */
static bool notify(struct operation *operation)
{
    struct order *order = &operation->order;
    struct context *context = operation->request.context;
    struct envelope envelope = {order->comm, CLASS_TAGGED, order->rank, order->tag, 0};
    order->notifies = false;
    if (send_at_once(&envelope, NULL, 0, false)) return false;
    struct send *send = pool_get(&context->p2p->sends);
    if (!send) {
        request_note_failure(&operation->request, fail_memory("a notification"));
        return false;
    }
    request_init(&send->request, context, &context->p2p->sends);
    adopt(operation, &send->request);
    send_start(send, &envelope, buffer_of(NULL, 0), false);
    return true;
}

static void let_go(struct operation *operation, int result)
{
    if (unlikely(result < 0)) request_note_failure(&operation->request, result);
    if (--operation->holds > 0) return;
    if (operation->order.notifies && operation->request.result == SINEW_OK && notify(operation))
        return;
    finish(operation);
}

static void on_part_done(sinew_request *part)
{
    struct operation *operation = part->user;
    let_go(operation, request_reap(part));
}

static bool is_flushed(const struct remote *remote)
{
    return remote->flushed[PATH_NIC] == remote->written[PATH_NIC] &&
           remote->flushed[PATH_PACKETS] == remote->written[PATH_PACKETS] && !remote->loops &&
           list_empty(&remote->queue);
}

struct flight *flight_create(struct remote *remote, struct operation *operation, enum path path)
{
    struct rma *rma = remote->context->rma;
    struct flight *flight = pool_get(&rma->flights);
    if (!flight) return NULL;
    *flight = (struct flight){.remote = remote, .operation = operation, .path = path};
    rma->unfinished++;
    if (operation) operation->holds++;
    return flight;
}

void flight_end(struct flight *flight, int result)
{
    struct remote *remote = flight->remote;
    struct operation *operation = flight->operation;
    if (result == SINEW_OK && flight->flushes > remote->flushed[flight->path])
        remote->flushed[flight->path] = flight->flushes;
    memory_unpin(&remote->context->memory, &flight->pin);
    remote->context->rma->unfinished--;
    pool_put(&remote->context->rma->flights, flight);
    if (operation) let_go(operation, result);
}

static int issue_pieces(struct operation *operation)
{
    const struct pattern *pattern = &operation->order.pattern;
    while (operation->index < pattern->count) {
        sinew_piece piece = pattern_piece(pattern, operation->index);
        if (operation->issued == piece.bytes) {
            operation->index++;
            operation->issued = 0;
            continue;
        }
        piece = (sinew_piece){(char *)piece.data + operation->issued,
                              piece.offset + operation->issued, piece.bytes - operation->issued};
        operation->has_key = operation->has_key && nic_prepare(operation, &piece);
        int answer =
            operation->has_key ? nic_move(operation, &piece) : packets_move(operation, &piece);
        if (answer != TRANSPORT_DONE) return answer;
        operation->issued += piece.bytes;
        if (operation->order.verb == VERB_PUT)
            operation->remote->written[operation->has_key ? PATH_NIC : PATH_PACKETS]++;
        operation->request.context->stirred = true;
    }
    return TRANSPORT_DONE;
}

static int issue_flushes(struct operation *operation)
{
    struct remote *remote = operation->remote;
    if (operation->to_flush && remote->loops) return TRANSPORT_RETRY;
    for (enum path path = 0; path < PATH_COUNT; path++) {
        if (!(operation->to_flush & 1 << path) || remote->flushed[path] == remote->written[path])
            continue;
        int answer = path == PATH_NIC ? nic_flush(operation) : packets_flush(operation);
        if (answer != TRANSPORT_DONE) return answer;
        operation->to_flush &= ~(1U << path);
    }
    return TRANSPORT_DONE;
}

/* Issues what it can, and answers DONE, RETRY or with an error. */
static int push(struct operation *operation)
{
    struct remote *remote = operation->remote;
    if (unlikely(remote->peer && remote->peer->state != PEER_OPEN)) return fail_peer(remote->peer);
    if (operation->order.verb != VERB_ATOMIC) {
        int answer = issue_pieces(operation);
        return answer == TRANSPORT_DONE ? issue_flushes(operation) : answer;
    }
    bool by_nic = operation->order.by_nic;
    int answer = by_nic ? nic_atomic(operation) : packets_atomic(operation);
    if (answer == TRANSPORT_DONE) remote->written[by_nic ? PATH_NIC : PATH_PACKETS]++;
    return answer;
}

static void put_first(struct operation *operation)
{
    list_append(operation->remote->queue.next, &operation->link);
}

/* An operation is out of the queue while it is pushed, so that it may be resumed meanwhile. */
static bool pump(struct remote *remote)
{
    bool moved = false;
    while (!list_empty(&remote->queue)) {
        struct operation *operation = list_first(&remote->queue, struct operation, link);
        list_remove(&operation->link);
        int answer = push(operation);
        if (answer == TRANSPORT_RETRY) {
            put_first(operation);
            break;
        }
        moved = true;
        let_go(operation, answer);
    }
    return moved;
}

static bool pump_all(struct task *task)
{
    struct rma *rma = container_of(task, struct rma, task);
    struct context *context = list_first(&rma->busy, struct remote, busy)->context;
    context->stirred = false;
    bool moved = false;
    list_for_each (item, &rma->busy) {
        struct remote *remote = container_of(item, struct remote, busy);
        moved |= pump(remote);
        if (list_empty(&remote->queue)) list_leave(&remote->busy);
    }
    if (list_empty(&rma->busy)) list_remove(&task->link);
    return moved || context->stirred;
}

static void keep_pumping(struct remote *remote)
{
    struct rma *rma = remote->context->rma;
    if (list_empty(&remote->queue) || !list_empty(&remote->busy)) return;
    if (list_empty(&rma->busy)) list_append(&remote->context->tasks, &rma->task.link);
    list_append(&rma->busy, &remote->busy);
}

void operation_resume(struct operation *operation)
{
    operation->holds++;
    put_first(operation);
    keep_pumping(operation->remote);
}

static void explain(const sinew_request *request)
{
    sinew_private_describe(
        "a one-sided operation waits for rank %zu",
        (size_t)container_of(request, struct operation, request)->remote->id.start);
}

static void submit(struct operation *operation, struct remote *remote)
{
    static const struct request_ops ops = {.explain = explain};
    operation->request.ops = &ops;
    const struct order *order = &operation->order;
    operation->remote = remote;
    /* A notification follows packets in order, but may overtake the adapter's writes. */
    if (order->notifies) operation->to_flush = 1 << PATH_NIC;
    if (order->verb == VERB_FLUSH || order->is_confirmed) operation->to_flush = BOTH_PATHS;
    if (order->verb != VERB_GET && list_empty(&remote->unflushed))
        list_append(&remote->context->rma->unflushed, &remote->unflushed);
    bool is_first = list_empty(&remote->queue);
    list_append(&remote->queue, &operation->link);
    if (is_first) pump(remote);
    keep_pumping(remote);
}

static bool keep_pieces(struct operation *operation)
{
    struct pattern *pattern = &operation->order.pattern;
    if (!pattern->pieces || !pattern->count) return true;
    sinew_piece *copy = reallocarray(NULL, pattern->count, sizeof *copy);
    if (copy) pattern->pieces = memcpy(copy, pattern->pieces, pattern->count * sizeof *copy);
    return operation->owns_pieces = copy != NULL;
}

void operation_count(struct context *context, peer_id id, enum verb verb, size_t bytes)
{
    struct peer *peer = context->peers[id];
    if (peer && verb == VERB_PUT) peer->traffic.bytes_put += bytes;
    if (peer && verb == VERB_GET) peer->traffic.bytes_got += bytes;
    if (peer && verb == VERB_ATOMIC) peer->traffic.atomics++;
}

static COLD void observe(struct operation *operation, peer_id id, bool blocks)
{
    static const char *const names[] = {[VERB_PUT] = "sinew_put",
                                        [VERB_GET] = "sinew_get",
                                        [VERB_ATOMIC] = "sinew_atomic",
                                        [VERB_FLUSH] = "sinew_flush"};
    struct context *context = operation->request.context;
    const struct order *order = &operation->order;
    size_t bytes = pattern_bytes(&order->pattern);
    operation_count(context, id, order->verb, bytes);
    if (context->trace)
        trace_begin(&operation->request, blocks,
                    (struct trace_subject){names[order->verb], id, SINEW_ANY_TAG, (int64_t)bytes});
}

int operation_start(struct context *context, const struct target *target, const struct order *order,
                    sinew_request **request)
{
    struct remote *remote = remote_get(context, target->peer);
    if (remote && order->verb == VERB_FLUSH && is_flushed(remote)) return SINEW_OK;
    struct operation *operation = remote ? create(context, order) : NULL;
    if (!operation) return fail_memory("a request");
    operation->serial = target->serial;
    operation->has_key = target->has_key && !rma_is_on_host(context, target->peer);
    operation->key = target->key;
    if (unlikely(context->statistics)) observe(operation, target->peer, !request);
    if (!request || keep_pieces(operation))
        submit(operation, remote);
    else
        let_go(operation, fail_memory("the array of pieces"));
    return request_hand_over(&operation->request, request);
}

int operation_flush_all(sinew_comm *comm, sinew_request **request)
{
    struct context *context = comm->context;
    const struct order order = {.verb = VERB_FLUSH};
    struct operation *all = create(context, &order);
    if (!all) return fail_memory("a request");
    int result = SINEW_OK;
    list_for_each (item, &context->rma->unflushed) {
        struct remote *remote = container_of(item, struct remote, unflushed);
        if (is_flushed(remote)) {
            list_leave(&remote->unflushed);
        } else if (comm_rank_of(comm, remote->id.start) >= 0) {
            struct operation *one = create(context, &order);
            if (!one) {
                result = fail_memory("a request");
                break;
            }
            adopt(all, &one->request);
            submit(one, remote);
        }
    }
    let_go(all, result);
    return request_hand_over(&all->request, request);
}

void operations_open(struct rma *rma)
{
    pool_init(&rma->operations, sizeof(struct operation));
    pool_init(&rma->flights, sizeof(struct flight));
    rma->task.step = pump_all;
}
