/* The sending side of a queue pair: room, selective signalling, completions and failure. */
#pragma once

#include "transport/verbs/endpoint.h"

/* Something that the owner waits for. It may be spread over several queues. */
struct operation {
    struct completion *completion;
    struct pool *pool; /* to return to */
    void *previous;    /* gets the word that an atomic leaves in its buffer; or NULL */
    int parts;
    peer_id peer;
    const char *why; /* it has failed; or NULL */
};

struct work {
    struct queue *queue;
    struct buffer *buffer; /* these two are NULL unless a request in flight holds them */
    struct operation *operation;
};

struct queue_ops {
    /* Returns an errno value. */
    int (*post)(struct queue *queue, struct ibv_send_wr *request);
    /* Nothing is in flight any more. May be NULL. */
    void (*drained)(struct queue *queue);
    /* After a halt: destroys or resets the queue pair, so that it touches no memory. */
    void (*stop)(struct queue *queue);
    /* After that: all its requests have failed, and nothing refers to the queue. */
    void (*ended)(struct queue *queue);
};

struct queue {
    struct ibv_qp *qp;
    const struct queue_ops *ops;
    struct endpoint *endpoint;
    struct rail *rail;
    struct lane *lane; /* that uses it, if any */
    int room;
    int refill; /* the room that a completion gives back: 1, or 0 while winding down */
    uint32_t posted, signalled, completed; /* counts of requests */
    uint32_t holding;                      /* those in flight that hold a buffer or an operation */
    uint32_t signal_interval;
    uint32_t depth; /* a power of two */
    uint32_t max_inline;
    struct work *ring;
    const char *why;  /* it was halted, in static text; or NULL */
    struct list item; /* among the endpoint's */
    struct list halted;
};

enum { QUEUE_PIECES = 2 /* a record and its payload */ };

/* Creates a queue pair, and leaves in `capacity` what the device has granted. Sets errno. */
typedef struct ibv_qp *qp_factory(struct queue *queue, struct ibv_qp_cap *capacity);

/* A new queue has no room. `queue_free` follows, even after a failure. */
int queue_init(struct queue *queue, const struct queue_ops *ops, struct endpoint *endpoint,
               struct rail *rail, uint32_t depth, qp_factory *create);
void queue_free(struct queue *queue);

/* For RC and UD: uses the endpoint's receive buffers on the first rail. */
struct ibv_qp *queue_create_plain(struct queue *queue, enum ibv_qp_type type,
                                  struct ibv_qp_cap *capacity);
int queue_post_plain(struct queue *queue, struct ibv_send_wr *request);

/* Gives an idle queue that is ready to send all its room. */
void queue_start(struct queue *queue);

/* Ends the queue in a later `progress`. */
COLD void queue_halt(struct queue *queue, const char *why);

/* The same for all on the rail. */
COLD void queues_halt(struct endpoint *endpoint, const struct rail *rail, const char *why);

/* Ends the halted queues, and returns how many there were. */
int queues_settle(struct endpoint *endpoint);
/* The same while closing, without upcalls. */
void queues_abandon(struct endpoint *endpoint);

void queue_complete(const struct ibv_wc *completion);

static inline bool queue_has_room(const struct queue *queue, int requests)
{
    return queue->room >= requests && queue->rail->credits >= requests;
}

/* Whether it must leave the remaining buffers to others, lest a slow peer hold them all. */
static inline bool queue_has_fair_share(const struct queue *queue)
{
    return buffers_are_scarce(&queue->endpoint->send_buffers) &&
           queue->signalled - queue->completed >= FAIR_SHARE;
}

/* Takes over `buffer` and a part of `operation`, which may be NULL. There must be room. A request
 * that the device refuses fails like any other.
 *
 * Unsignalled requests keep their credit and buffer until a later one on the same queue is
 * signalled, which may be never. So they get only the first half of either. */
static ALWAYS_INLINE void queue_post(struct queue *queue, struct ibv_send_wr *request,
                                     struct buffer *buffer, struct operation *operation)
{
    struct rail *rail = queue->rail;
    struct work *work = &queue->ring[queue->posted++ & (queue->depth - 1)];
    if (buffer) work->buffer = buffer;
    if (operation) work->operation = operation;
    if (buffer || operation) queue->holding++;
    queue->room--;
    if (2 * --rail->credits < rail->credits_max || operation ||
        queue->posted - queue->signalled >= queue->signal_interval ||
        (buffer && buffers_are_scarce(&queue->endpoint->send_buffers)))
        request->send_flags |= IBV_SEND_SIGNALED;
    if (request->send_flags & IBV_SEND_SIGNALED) queue->signalled = queue->posted;
    request->wr_id = (uintptr_t)work;
    request->next = NULL;
    if (unlikely(queue->ops->post(queue, request) != 0))
        queue_halt(queue, "the device refused a request");
}

/* Posts a send of two pieces, inline or from a copy. `request` needs only its destination, if any.
 * There must be room. False if it needs a buffer and there is none. */
static ALWAYS_INLINE bool queue_send(struct queue *queue, struct ibv_send_wr *request,
                                     struct ibv_sge pieces[QUEUE_PIECES])
{
    uint32_t bytes = pieces[0].length + pieces[1].length;
    request->opcode = IBV_WR_SEND;
    request->sg_list = pieces;
    if (likely(bytes <= queue->max_inline)) {
        request->num_sge = pieces[1].length ? 2 : 1;
        request->send_flags = IBV_SEND_INLINE;
        queue_post(queue, request, NULL, NULL);
        return true;
    }
    struct send_buffers *buffers = &queue->endpoint->send_buffers;
    if (!buffers->free) return false;
    struct buffer *buffer = buffer_take(buffers);
    char *end = mempcpy(buffer->data, (const void *)pieces[0].addr, pieces[0].length);
    if (pieces[1].addr) memcpy(end, (const void *)pieces[1].addr, pieces[1].length);
    pieces[0] = (struct ibv_sge){(uintptr_t)buffer->data, bytes, buffers->key};
    request->num_sge = 1;
    request->send_flags = 0;
    queue_post(queue, request, buffer, NULL);
    return true;
}
