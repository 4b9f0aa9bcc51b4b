#include "transport/verbs/queue.h"

#include "util/error.h"

#include <stdlib.h>

enum {
    SIGNAL_INTERVAL = 32,
    INLINE_WANTED = 192, /* with its headers, fills a 256-byte request on mlx5 */
    INLINE_STEP = 32,
};

int queue_init(struct queue *queue, const struct queue_ops *ops, struct endpoint *endpoint,
               struct rail *rail, uint32_t depth, qp_factory *create)
{
    /* Other rails are polled only while they owe credits, so they must not keep any. */
    *queue = (struct queue){.ops = ops,
                            .endpoint = endpoint,
                            .rail = rail,
                            .signal_interval = rail == endpoint->rails ? SIGNAL_INTERVAL : 1,
                            .depth = depth,
                            .ring = calloc(depth, sizeof *queue->ring)};
    list_append(&endpoint->queues, &queue->item);
    if (!queue->ring) return fail_memory("a send queue");
    for (uint32_t i = 0; i < depth; i++) queue->ring[i].queue = queue;

    /* Devices do not tell how much they can inline. Most refuse too much, but hns grants less. */
    for (int bytes = INLINE_WANTED; !queue->qp && bytes >= 0; bytes -= INLINE_STEP) {
        struct ibv_qp_cap capacity = {
            .max_send_wr = depth, .max_send_sge = QUEUE_PIECES, .max_inline_data = bytes};
        queue->qp = create(queue, &capacity);
        queue->max_inline = min_size(bytes, capacity.max_inline_data);
    }
    return queue->qp ? SINEW_OK : rail_fail(rail, "create a queue pair");
}

void queue_free(struct queue *queue)
{
    list_remove(&queue->item);
    if (queue->qp) ibv_destroy_qp(queue->qp);
    free(queue->ring);
}

struct ibv_qp *queue_create_plain(struct queue *queue, enum ibv_qp_type type,
                                  struct ibv_qp_cap *capacity)
{
    const struct receives *receives = &queue->endpoint->receives;
    bool is_first = queue->rail == queue->endpoint->rails;
    struct ibv_qp_init_attr wanted = {.send_cq = queue->rail->cq,
                                      .recv_cq = queue->rail->cq,
                                      .srq = is_first ? receives->srq : NULL,
                                      .cap = *capacity,
                                      .qp_type = type};
    if (!wanted.srq) {
        wanted.cap.max_recv_wr = is_first ? receives->count : 1;
        wanted.cap.max_recv_sge = 1;
    }
    struct ibv_qp *qp = ibv_create_qp(queue->rail->pd, &wanted);
    *capacity = wanted.cap;
    return qp;
}

int queue_post_plain(struct queue *queue, struct ibv_send_wr *request)
{
    struct ibv_send_wr *refused = NULL;
    return ibv_post_send(queue->qp, request, &refused);
}

void queue_start(struct queue *queue)
{
    queue->room = (int)queue->depth;
    queue->refill = 1;
}

static void finish_part(struct queue *queue, struct operation *operation, const char *why)
{
    if (why) operation->why = why;
    if (--operation->parts) return;
    struct completion *completion = operation->completion;
    int result = SINEW_OK;
    if (operation->why)
        result = fail(SINEW_ERR_PEER, "a transfer with peer %u on %s failed: %s", operation->peer,
                      queue->rail->port.name, operation->why);
    pool_put(operation->pool, operation);
    completion->done(completion, result);
}

static void release_work(struct queue *queue, struct work *work, const char *why)
{
    struct work taken = *work;
    *work = (struct work){.queue = queue};
    queue->holding--;
    if (taken.buffer) {
        if (taken.operation && taken.operation->previous && !why)
            memcpy(taken.operation->previous, taken.buffer->data, sizeof(uint64_t));
        buffer_release(&queue->endpoint->send_buffers, taken.buffer);
    }
    if (taken.operation) finish_part(queue, taken.operation, why);
}

/* Upcalls may post, so room comes back only once the slots are free. */
static void retire(struct queue *queue, uint32_t count, const char *why)
{
    uint32_t mask = queue->depth - 1, end = queue->completed + count;
    for (uint32_t at = queue->completed; queue->holding && at != end; at++) {
        struct work *work = &queue->ring[at & mask];
        if ((uintptr_t)work->buffer | (uintptr_t)work->operation) release_work(queue, work, why);
    }
    queue->completed = end;
    queue->room += (int)count * queue->refill;
    queue->rail->credits += (int)count;
}

void queue_complete(const struct ibv_wc *completion)
{
    struct work *last = (struct work *)completion->wr_id;
    struct queue *queue = last->queue;
    if (unlikely(completion->status != IBV_WC_SUCCESS)) {
        queue_halt(queue, ibv_wc_status_str(completion->status));
        return;
    }
    uint32_t before = ((uint32_t)(last - queue->ring) - queue->completed) & (queue->depth - 1);
    retire(queue, before + 1, NULL);
    if (queue->ops->drained && queue->completed == queue->posted && !queue->why)
        queue->ops->drained(queue);
}

void queue_halt(struct queue *queue, const char *why)
{
    if (queue->why) return;
    queue->why = why;
    queue->room = queue->refill = 0;
    ibv_modify_qp(queue->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    list_append(&queue->endpoint->halted_queues, &queue->halted);
    queue->endpoint->chores |= CHORES_DUE;
}

void queues_halt(struct endpoint *endpoint, const struct rail *rail, const char *why)
{
    list_for_each (item, &endpoint->queues) {
        struct queue *queue = container_of(item, struct queue, item);
        if (queue->rail == rail) queue_halt(queue, why);
    }
}

static struct queue *take_first(struct list *queues)
{
    if (list_empty(queues)) return NULL;
    struct queue *queue = list_first(queues, struct queue, halted);
    list_remove(&queue->halted);
    return queue;
}

int queues_settle(struct endpoint *endpoint)
{
    int count = 0;
    struct list ending;
    list_init(&ending);
    for (struct queue *queue; (queue = take_first(&endpoint->halted_queues)); count++)
        list_append(&ending, &queue->halted);

    /* Some drivers discard a stopped queue pair's completions, and with them packets and shared
     * receive buffers. Others keep them, pointing into its ring. So drain before and after. */
    endpoint_drain(endpoint);
    list_for_each (item, &ending) {
        struct queue *queue = container_of(item, struct queue, halted);
        queue->ops->stop(queue);
    }
    endpoint_drain(endpoint);

    for (struct queue *queue; (queue = take_first(&ending));) {
        retire(queue, queue->posted - queue->completed, queue->why);
        queue->signalled = queue->posted;
        queue->ops->ended(queue);
    }
    return count;
}

void queues_abandon(struct endpoint *endpoint)
{
    endpoint->is_closing = true;
    for (struct queue *queue; (queue = take_first(&endpoint->halted_queues));) {
        queue->ops->stop(queue);
        queue->ops->ended(queue);
    }
}
