/* What rc and dc share: packets and one-sided operations over queues that the device makes
 * reliable. The two differ only in how a link gets a queue. */
#pragma once

#include "transport/verbs/queue.h"

enum { RELIABLE_DEPTH = 128 };

/* The first rail must work. Any other has to answer a probe before it carries data. */
enum lane_state { LANE_UNTRIED, LANE_OPEN, LANE_PROBING, LANE_USABLE, LANE_ABSENT };

/* A link's way over one rail. Packets and atomics use only the first. */
struct lane {
    struct queue *queue; /* or NULL */
    struct reliable_link *link;
    uint8_t rail;
    uint8_t state;
    bool needs_flush;
    struct ibv_ah *route; /* these two are dc's */
    struct list waiting;
};

struct reliable_link {
    struct endpoint_link base;
    struct lane lanes[RAILS_MAX];
    struct list item;
    struct address remote;
};

struct lane_ops {
    /* Prepares a lane for its first use. */
    int (*open)(struct lane *lane);
    /* Gives a lane a queue if one is free, or else, if `waits`, puts it in line. NULL where
     * lanes keep the queue that `open` gave them. */
    void (*borrow)(struct lane *lane, bool waits);
    /* Ends an open lane, halting `queue`, which it had and may be NULL, if that has work for it. */
    void (*close)(struct lane *lane, struct queue *queue, const char *why);
};

struct reliable {
    struct endpoint endpoint;
    const struct lane_ops *lane_ops;
    struct list links; /* the next to be probed comes first */
    int64_t next_probes;
    struct pool operations;
    struct slab words[RAILS_MAX];
    bool has_atomics;
};

/* The operations that all reliable transports have alike. */
#define RELIABLE_OPS                                                                               \
    .connect = reliable_connect, .disconnect = reliable_disconnect, .send = reliable_send,         \
    .progress = endpoint_progress, .arm = endpoint_arm, .register_region = rma_register,           \
    .deregister_region = rma_deregister, .put = rma_put, .get = rma_get, .flush = rma_flush,       \
    .atomic = rma_atomic, .has_atomic = rma_has_atomic

int reliable_start(struct reliable *reliable, const struct lane_ops *lane_ops, int rail_count);
/* Frees the endpoint, once its queue pairs have gone. */
void reliable_close(struct reliable *reliable);

int reliable_connect(struct transport *transport, const struct link_params *params,
                     struct link **connected);
void reliable_disconnect(struct link *base);
int reliable_send(struct link *link, struct packet *packet);
transmit_function reliable_transmit;
void reliable_tick(struct endpoint *endpoint, int64_t now);

static inline void reliable_receive(struct endpoint *endpoint, const struct ibv_wc *arrival,
                                    const char *data)
{
    endpoint_deliver(endpoint, ((const struct record *)data)->from, data, arrival->byte_len);
}

/* Timeouts and retries, for the masks below. Each state takes the fields that it needs. */
struct ibv_qp_attr reliable_attributes(const struct reliable *reliable, const struct port *port);

enum {
    MASK_INIT = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    MASK_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU,
    MASK_RTS = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
               IBV_QP_MAX_QP_RD_ATOMIC,
};

/* Sets errno on failure. */
bool qp_enter(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr *attributes, int mask);

static inline struct reliable *reliable_of(const struct lane *lane)
{
    return (struct reliable *)lane->link->base.link.transport;
}

static inline void lane_attach(struct lane *lane, struct queue *queue)
{
    lane->queue = queue;
    queue->lane = lane;
}

/* For `ended`: takes a failed queue from its lane, if any, and with the first lane loses the peer.
 */
void lane_lose_queue(struct queue *queue);

/* For `drained`. */
void lane_drained(struct queue *queue);

/* The lane's queue if it has room, else NULL. */
static inline struct queue *lane_queue(struct lane *lane, bool waits)
{
    if (unlikely(!lane->queue) && lane->state != LANE_ABSENT)
        reliable_of(lane)->lane_ops->borrow(lane, waits);
    return likely(lane->queue && queue_has_room(lane->queue, 1)) ? lane->queue : NULL;
}

/* The same for a further rail, which is opened and probed on the way. */
struct queue *lane_spare_queue(struct lane *lane);

/* Reads the peer's word, which the device does only after all earlier writes have landed. */
void lane_read_word(struct lane *lane, struct operation *operation);

/* ---- rma.c ----------------------------------------------------------------------------------- */

int rma_register(struct transport *transport, void *base, size_t bytes, unsigned access,
                 struct region **registered);
void rma_deregister(struct transport *transport, struct region *base);
int rma_put(struct link *link, const struct transfer *transfer);
int rma_get(struct link *link, const struct transfer *transfer);
int rma_flush(struct link *base, struct completion *completion);
int rma_atomic(struct link *base, const struct atomic *atomic);
bool rma_has_atomic(struct transport *transport, enum atomic_op op, sinew_type type);
