#include "transport/verbs/reliable.h"

#include "transport/verbs/batch.h"
#include "util/error.h"

#include <errno.h>
#include <stdlib.h>

#define PROBE_INTERVAL SECOND

enum {
    PROBES_AT_ONCE = 8,
    SEND_BUFFERS = 256,
    RECEIVES_PER_PEER = 16,
    RECEIVES_MIN = 256,
    RECEIVES_MAX = 2048,
};

int reliable_start(struct reliable *reliable, const struct lane_ops *lane_ops, int rail_count)
{
    struct endpoint *endpoint = &reliable->endpoint;
    const struct port *first = &endpoint->rails->port;
    reliable->lane_ops = lane_ops;
    reliable->has_atomics = first->device.atomic_cap != IBV_ATOMIC_NONE;
    list_init(&reliable->links);
    pool_init(&reliable->operations, sizeof(struct operation));

    size_t receives = max_size(RECEIVES_MIN, RECEIVES_PER_PEER * (size_t)endpoint->params.job_size);
    receives = min_size(receives, min_size(RECEIVES_MAX, first->device.max_srq_wr));
    int result = endpoint_equip(
        endpoint, (struct endpoint_sizes){.rail_count = rail_count,
                                          .send_count = affordable(SEND_BUFFERS, 2, FRAME_MAX),
                                          .receive_count = affordable(receives, 2, FRAME_MAX),
                                          .buffer_bytes = FRAME_MAX});
    if (result != SINEW_OK) return result;

    endpoint->transport.needs_local_region = true;
    endpoint->transport.max_transfer = 1024 * MIB;
    for (int i = 0; i < endpoint->rail_count; i++) {
        struct rail *rail = &endpoint->rails[i];
        struct slab *word = &reliable->words[i];
        unsigned sink = port_is_iwarp(&rail->port) ? IBV_ACCESS_REMOTE_WRITE : 0;
        result = slab_open(word, rail, sizeof(uint64_t), IBV_ACCESS_REMOTE_READ | sink);
        if (result != SINEW_OK) return result;
        endpoint->address.rails[i].word = (uintptr_t)word->memory;
        endpoint->address.rails[i].word_key = word->mr->rkey;
        endpoint->transport.max_transfer =
            min_size(endpoint->transport.max_transfer, rail->port.attributes.max_msg_sz);
    }
    return receives_share(&endpoint->receives, endpoint->rails);
}

void reliable_close(struct reliable *reliable)
{
    for (int i = 0; i < RAILS_MAX; i++) slab_close(&reliable->words[i]);
    pool_destroy(&reliable->operations);
    endpoint_close(&reliable->endpoint);
}

static unsigned remote_access(const struct reliable *reliable)
{
    return IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
           (reliable->has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

struct ibv_qp_attr reliable_attributes(const struct reliable *reliable, const struct port *port)
{
    /* A slow process is never given up: its device still answers, if only that it has no buffer.
     * Retries run out once the queue pair has gone, or the network has for eight seconds or more.
     */
    return (struct ibv_qp_attr){.qp_access_flags = remote_access(reliable),
                                .pkey_index = port->pkey_index,
                                .port_num = port->number,
                                .path_mtu = port->address.mtu,
                                .max_rd_atomic = port->address.reads,
                                .max_dest_rd_atomic = port->address.reads,
                                .min_rnr_timer = 12, /* 0.64 ms */
                                .rnr_retry = 7,      /* for ever */
                                .timeout = 18,       /* 1.07 s */
                                .retry_cnt = 6};     /* Soft-RoCE takes 7 for ever */
}

bool qp_enter(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr *attributes, int mask)
{
    attributes->qp_state = state;
    return !(errno = ibv_modify_qp(qp, attributes, mask));
}

/* ---- Links and lanes ------------------------------------------------------------------------- */

int reliable_connect(struct transport *transport, const struct link_params *params,
                     struct link **connected)
{
    struct reliable *reliable = (struct reliable *)transport;
    struct endpoint *endpoint = &reliable->endpoint;
    struct reliable_link *link = calloc(1, sizeof *link);
    if (!link) return fail_memory("a link");
    int result = endpoint_link_init(endpoint, params, &link->base, &link->remote);
    for (int rail = 0; rail < RAILS_MAX; rail++) {
        bool exists = rail < endpoint->rail_count && rail < link->remote.rail_count;
        link->lanes[rail] = (struct lane){
            .link = link, .rail = (uint8_t)rail, .state = exists ? LANE_UNTRIED : LANE_ABSENT};
    }
    if (result == SINEW_OK) result = reliable->lane_ops->open(link->lanes);
    if (result != SINEW_OK) {
        free(link);
        return result;
    }
    link->lanes->state = LANE_USABLE;
    if (list_empty(&reliable->links)) reliable->next_probes = clock_now() + PROBE_INTERVAL;
    endpoint_set_alarm(endpoint, reliable->next_probes);
    list_append(&reliable->links, &link->item);
    *connected = &link->base.link;
    return SINEW_OK;
}

static void close_lane(struct lane *lane, const char *why)
{
    struct queue *queue = lane->queue;
    if (queue) queue->lane = NULL;
    lane->queue = NULL;
    lane->needs_flush = false;
    bool is_open = lane->state != LANE_UNTRIED && lane->state != LANE_ABSENT;
    lane->state = LANE_ABSENT;
    if (is_open) reliable_of(lane)->lane_ops->close(lane, queue, why);
}

static void close_lanes(struct reliable_link *link, const char *why)
{
    for (int rail = 0; rail < RAILS_MAX; rail++) close_lane(&link->lanes[rail], why);
}

void reliable_disconnect(struct link *base)
{
    struct reliable_link *link = (struct reliable_link *)base;
    batch_abandon(&link->base);
    close_lanes(link, "the link was closed");
    list_remove(&link->item);
    free(link);
}

void lane_lose_queue(struct queue *queue)
{
    struct lane *lane = queue->lane;
    if (lane && lane->rail > 0) {
        close_lane(lane, queue->why);
    } else if (lane) {
        close_lanes(lane->link, queue->why);
        endpoint_lose_link(&lane->link->base, queue->why);
    }
}

void lane_read_word(struct lane *lane, struct operation *operation)
{
    struct reliable *reliable = reliable_of(lane);
    const struct slab *word = &reliable->words[lane->rail];
    const struct rail_address *remote = &lane->link->remote.rails[lane->rail];
    struct ibv_sge piece = {(uintptr_t)word->memory, sizeof(uint64_t), word->mr->lkey};
    struct ibv_send_wr request = {.sg_list = &piece,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_RDMA_READ,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .wr.rdma = {remote->word, remote->word_key}};
    queue_post(lane->queue, &request, NULL, operation);
    if (lane->rail > 0) reliable->endpoint.chores |= CHORES_WAITING;
}

struct queue *lane_spare_queue(struct lane *lane)
{
    struct reliable *reliable = reliable_of(lane);
    if (lane->state == LANE_UNTRIED) {
        const struct port *port = &reliable->endpoint.rails[lane->rail].port;
        bool opens = port_check_remote(port, &lane->link->remote.rails[lane->rail].port) == 0 &&
                     reliable->lane_ops->open(lane) == SINEW_OK;
        lane->state = opens ? LANE_OPEN : LANE_ABSENT;
    }
    struct queue *queue = lane_queue(lane, false);
    if (queue && lane->state == LANE_OPEN) {
        lane->state = LANE_PROBING;
        lane_read_word(lane, NULL);
    }
    return lane->state == LANE_USABLE ? queue : NULL;
}

void lane_drained(struct queue *queue)
{
    if (queue->lane && queue->lane->state == LANE_PROBING) queue->lane->state = LANE_USABLE;
}

/* Only a request shows that the peer has gone, so idle links take turns to make one. */
void reliable_tick(struct endpoint *endpoint, int64_t now)
{
    struct reliable *reliable = (struct reliable *)endpoint;
    if (list_empty(&reliable->links)) return;
    if (now >= reliable->next_probes) {
        reliable->next_probes = now + PROBE_INTERVAL;
        const struct list *last = reliable->links.prev, *item = NULL;
        for (int i = 0; i < PROBES_AT_ONCE && item != last; i++) {
            struct reliable_link *link = list_first(&reliable->links, struct reliable_link, item);
            item = &link->item;
            list_remove(&link->item);
            list_append(&reliable->links, &link->item);
            struct queue *queue = lane_queue(link->lanes, false);
            if (queue && queue->signalled == queue->completed) lane_read_word(link->lanes, NULL);
        }
    }
    endpoint_set_alarm(endpoint, reliable->next_probes);
}

/* ---- Packets --------------------------------------------------------------------------------- */

static ALWAYS_INLINE int transmit(struct endpoint_link *base, const struct record *first,
                                  const void *rest, size_t bytes)
{
    struct reliable_link *link = (struct reliable_link *)base;
    struct queue *queue = lane_queue(link->lanes, true);
    if (unlikely(!queue)) return link_refusal(base);
    if (sizeof *first + bytes > queue->max_inline && queue_has_fair_share(queue))
        return TRANSPORT_RETRY;
    struct ibv_send_wr request;
    struct ibv_sge pieces[] = {{(uintptr_t)first, sizeof *first, 0}, {(uintptr_t)rest, bytes, 0}};
    return queue_send(queue, &request, pieces) ? TRANSPORT_DONE : TRANSPORT_RETRY;
}

int reliable_transmit(struct endpoint_link *link, const struct record *first, const void *rest,
                      size_t bytes)
{
    return transmit(link, first, rest, bytes);
}

int reliable_send(struct link *link, struct packet *packet)
{
    return batch_or_send((struct endpoint_link *)link, packet, PAYLOAD_MAX, transmit);
}
