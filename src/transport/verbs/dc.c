/* dc: mlx5's dynamically connected transport. One target receives from all peers, and a small pool
 * of initiators sends to them.
 *
 * Order holds only within an initiator, and an error flushes all that it has in flight. So each
 * serves one lane at a time, and changes lanes only when it has drained. */
#include "transport/verbs/kinds.h"
#include "transport/verbs/reliable.h"
#include "util/error.h"

#include <errno.h>
#include <infiniband/mlx5dv.h>

enum {
    INITIATORS = 16,
    QUOTA = 32, /* further requests that a lane may make once others wait */
};

struct initiator {
    struct queue queue;
    struct ibv_qp_ex *builder;
    struct mlx5dv_qp_ex *addresser;
    bool is_reserved; /* handed to a waiting lane, which has yet to use it */
    uint32_t reserved_turn;
};

struct dc_rail {
    struct ibv_qp *target;
    struct ibv_srq *idle_srq; /* a target must have one, even on a rail that gets no packets */
    struct list waiting;
    int count;
    struct initiator initiators[INITIATORS];
};

struct dc {
    struct reliable reliable;
    struct dc_rail rails[RAILS_MAX];
};

bool dc_may_work(const struct port *port)
{
    return mlx5dv_is_supported(port->context->device);
}

static struct dc_rail *pool_of(const struct queue *queue)
{
    return &((struct dc *)queue->endpoint)->rails[queue->rail - queue->endpoint->rails];
}

/* DC queue pairs have no peer, but take the local half of a route. */
static struct ibv_qp_attr attributes(const struct dc *dc, const struct port *port)
{
    struct ibv_qp_attr wanted = reliable_attributes(&dc->reliable, port);
    wanted.ah_attr = port_route(port, &port->address);
    return wanted;
}

/* ---- Initiators ------------------------------------------------------------------------------ */

static int post(struct queue *queue, struct ibv_send_wr *request)
{
    struct initiator *initiator = (struct initiator *)queue;
    struct ibv_qp_ex *builder = initiator->builder;
    const struct lane *lane = queue->lane;
    const struct ibv_sge *pieces = request->sg_list;
    initiator->is_reserved = false;

    ibv_wr_start(builder);
    builder->wr_id = request->wr_id;
    builder->wr_flags = request->send_flags;
    if (request->opcode == IBV_WR_SEND)
        ibv_wr_send(builder);
    else if (request->opcode == IBV_WR_RDMA_WRITE)
        ibv_wr_rdma_write(builder, request->wr.rdma.rkey, request->wr.rdma.remote_addr);
    else if (request->opcode == IBV_WR_RDMA_READ)
        ibv_wr_rdma_read(builder, request->wr.rdma.rkey, request->wr.rdma.remote_addr);
    else if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        ibv_wr_atomic_fetch_add(builder, request->wr.atomic.rkey, request->wr.atomic.remote_addr,
                                request->wr.atomic.compare_add);
    else
        ibv_wr_atomic_cmp_swp(builder, request->wr.atomic.rkey, request->wr.atomic.remote_addr,
                              request->wr.atomic.compare_add, request->wr.atomic.swap);
    mlx5dv_wr_set_dc_addr(initiator->addresser, lane->route,
                          lane->link->remote.rails[lane->rail].qp_number,
                          queue->endpoint->params.secret);
    if (request->send_flags & IBV_SEND_INLINE) {
        struct ibv_data_buf data[QUEUE_PIECES];
        for (int i = 0; i < request->num_sge; i++)
            data[i] = (struct ibv_data_buf){(void *)pieces[i].addr, pieces[i].length};
        ibv_wr_set_inline_data_list(builder, request->num_sge, data);
    } else {
        ibv_wr_set_sge(builder, pieces->lkey, pieces->addr, pieces->length);
    }
    return ibv_wr_complete(builder);
}

static void wind_down(struct queue *queue)
{
    queue->refill = 0;
    if (queue->room > QUOTA) queue->room = QUOTA;
}

static void lend(struct queue *queue, struct lane *lane)
{
    if (queue->lane) queue->lane->queue = NULL;
    list_leave(&lane->waiting);
    lane_attach(lane, queue);
}

/* For an initiator with nothing in flight. It stays with its lane unless another waits. */
static void offer(struct queue *queue)
{
    struct initiator *initiator = (struct initiator *)queue;
    struct endpoint *endpoint = queue->endpoint;
    struct list *waiting = &pool_of(queue)->waiting;
    queue_start(queue);
    initiator->is_reserved = !list_empty(waiting);
    if (!initiator->is_reserved) return;
    initiator->reserved_turn = endpoint->turn;
    lend(queue, list_first(waiting, struct lane, waiting));
    if (!list_empty(waiting)) wind_down(queue);
    endpoint->chores |= CHORES_DUE; /* nobody may sleep before the lane has tried again */
    endpoint_set_alarm(endpoint, 0);
}

static void drained(struct queue *queue)
{
    lane_drained(queue);
    offer(queue);
}

static bool make_ready(struct queue *queue)
{
    struct ibv_qp_attr wanted = attributes((struct dc *)queue->endpoint, &queue->rail->port);
    return qp_enter(queue->qp, IBV_QPS_INIT, &wanted, MASK_INIT) &&
           qp_enter(queue->qp, IBV_QPS_RTR, &wanted, MASK_RTR) &&
           qp_enter(queue->qp, IBV_QPS_RTS, &wanted, MASK_RTS);
}

static void reset(struct queue *queue)
{
    qp_enter(queue->qp, IBV_QPS_RESET, &(struct ibv_qp_attr){0}, IBV_QP_STATE);
}

/* If this fails, so does the next request: its lane learns of it, and we try again. */
static void recover(struct queue *queue)
{
    lane_lose_queue(queue);
    if (queue->endpoint->is_closing) return;
    make_ready(queue);
    queue->why = NULL;
    offer(queue);
}

static const struct queue_ops queue_ops = {post, drained, reset, recover};

static struct ibv_qp *create_qp(struct rail *rail, struct ibv_qp_init_attr_ex wanted,
                                struct mlx5dv_dc_init_attr role)
{
    wanted.send_cq = wanted.recv_cq = rail->cq;
    wanted.qp_type = IBV_QPT_DRIVER;
    wanted.comp_mask |= IBV_QP_INIT_ATTR_PD;
    wanted.pd = rail->pd;
    struct mlx5dv_qp_init_attr dc = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
                                     .dc_init_attr = role};
    return mlx5dv_create_qp(rail->port.context, &wanted, &dc);
}

static struct ibv_qp *create_initiator_qp(struct queue *queue, struct ibv_qp_cap *capacity)
{
    uint64_t operations =
        IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
    if (((struct reliable *)queue->endpoint)->has_atomics)
        operations |= IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP;
    return create_qp(queue->rail,
                     (struct ibv_qp_init_attr_ex){.cap = *capacity,
                                                  .comp_mask = IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                                  .send_ops_flags = operations},
                     (struct mlx5dv_dc_init_attr){.dc_type = MLX5DV_DCTYPE_DCI});
}

static int add_initiator(struct dc *dc, int rail)
{
    struct endpoint *endpoint = &dc->reliable.endpoint;
    struct initiator *initiator = &dc->rails[rail].initiators[dc->rails[rail].count];
    struct queue *queue = &initiator->queue;
    int result = queue_init(queue, &queue_ops, endpoint, &endpoint->rails[rail], RELIABLE_DEPTH,
                            create_initiator_qp);
    if (result == SINEW_OK && !make_ready(queue))
        result = rail_fail(queue->rail, "start a DC initiator");
    if (result != SINEW_OK) {
        queue_free(queue);
        return result;
    }
    initiator->builder = ibv_qp_to_qp_ex(queue->qp);
    initiator->addresser = mlx5dv_qp_ex_from_ibv_qp_ex(initiator->builder);
    queue->signal_interval = 1; /* or it would never be seen to drain */
    queue_start(queue);
    dc->rails[rail].count++;
    return SINEW_OK;
}

/* ---- Lanes ----------------------------------------------------------------------------------- */

static int open_lane(struct lane *lane)
{
    struct rail *rail = &reliable_of(lane)->endpoint.rails[lane->rail];
    const struct port_address *remote = &lane->link->remote.rails[lane->rail].port;
    list_init(&lane->waiting);
    if (remote->mtu != rail->port.address.mtu)
        return fail(SINEW_ERR_TRANSPORT,
                    "dc needs one MTU on all ports, and the peer's differs from that of %s: "
                    "set SINEW_TRANSPORTS=^dc",
                    rail->port.name);
    return rail_route(rail, remote, &lane->route);
}

static bool is_idle(const struct initiator *initiator)
{
    const struct queue *queue = &initiator->queue;
    return queue->posted == queue->completed && !queue->why && !initiator->is_reserved;
}

static void borrow(struct lane *lane, bool waits)
{
    struct dc *dc = (struct dc *)reliable_of(lane);
    struct dc_rail *pool = &dc->rails[lane->rail];
    if (!list_empty(&lane->waiting)) return;
    for (int i = 0; i < INITIATORS; i++) {
        if (i == pool->count && add_initiator(dc, lane->rail) != SINEW_OK) break;
        if (!is_idle(&pool->initiators[i])) continue;
        queue_start(&pool->initiators[i].queue);
        lend(&pool->initiators[i].queue, lane);
        return;
    }
    if (!waits) return;
    list_append(&pool->waiting, &lane->waiting);
    for (int i = 0; i < pool->count; i++) wind_down(&pool->initiators[i].queue);
}

static void close_lane(struct lane *lane, struct queue *queue, const char *why)
{
    list_leave(&lane->waiting);
    if (queue && queue->posted != queue->completed) queue_halt(queue, why);
}

static const struct lane_ops lane_ops = {open_lane, borrow, close_lane};

/* Takes back initiators from lanes that no longer wanted them. */
static void tick(struct endpoint *endpoint, int64_t now)
{
    struct dc *dc = (struct dc *)endpoint;
    for (struct dc_rail *pool = dc->rails; pool < dc->rails + endpoint->rail_count; pool++)
        for (int i = 0; i < pool->count; i++) {
            struct initiator *initiator = &pool->initiators[i];
            if (!initiator->is_reserved) continue;
            if (endpoint->turn - initiator->reserved_turn > 1)
                offer(&initiator->queue);
            else
                endpoint_set_alarm(endpoint, now + MILLISECOND);
        }
    reliable_tick(endpoint, now);
}

/* ---- The transport --------------------------------------------------------------------------- */

static bool start_target(struct dc *dc, struct ibv_qp *target, const struct port *port)
{
    struct ibv_qp_attr wanted = attributes(dc, port);
    if (qp_enter(target, IBV_QPS_INIT, &wanted, MASK_INIT | IBV_QP_ACCESS_FLAGS))
        return qp_enter(target, IBV_QPS_RTR, &wanted, MASK_RTR | IBV_QP_MIN_RNR_TIMER);
    return false;
}

/* The access key makes the device drop what comes without the job's secret. */
static bool open_target(struct dc *dc, int index)
{
    struct endpoint *endpoint = &dc->reliable.endpoint;
    struct rail *rail = &endpoint->rails[index];
    struct dc_rail *pool = &dc->rails[index];
    struct ibv_srq *srq = endpoint->receives.srq;
    if (index > 0)
        srq = pool->idle_srq = ibv_create_srq(
            rail->pd, &(struct ibv_srq_init_attr){.attr = {.max_wr = 1, .max_sge = 1}});
    if (!srq) return false;
    pool->target =
        create_qp(rail, (struct ibv_qp_init_attr_ex){.srq = srq},
                  (struct mlx5dv_dc_init_attr){.dc_type = MLX5DV_DCTYPE_DCT,
                                               .dct_access_key = endpoint->params.secret});
    if (!pool->target) return false;
    bool started = start_target(dc, pool->target, &rail->port);
    /* A device may have atomics, but not on DC. */
    if (!started && errno == EOPNOTSUPP && dc->reliable.has_atomics) {
        dc->reliable.has_atomics = false;
        started = start_target(dc, pool->target, &rail->port);
    }
    endpoint->address.rails[index].qp_number = pool->target->qp_num; /* it has one only now */
    return started;
}

static int start(struct endpoint *endpoint)
{
    struct dc *dc = (struct dc *)endpoint;
    int result = reliable_start(&dc->reliable, &lane_ops, RAILS_MAX);
    for (int i = 0; result == SINEW_OK && i < endpoint->rail_count; i++) {
        list_init(&dc->rails[i].waiting);
        result = open_target(dc, i) ? add_initiator(dc, i)
                                    : rail_fail(&endpoint->rails[i], "create a DC target");
        /* Some devices and virtual functions lack DC, and the next transport should be tried. */
        if (result == SINEW_ERR_TRANSPORT) result = SINEW_ERR_UNSUPPORTED;
    }
    return result;
}

static void close_dc(struct transport *transport)
{
    struct dc *dc = (struct dc *)transport;
    queues_abandon(&dc->reliable.endpoint);
    for (struct dc_rail *pool = dc->rails; pool < dc->rails + RAILS_MAX; pool++) {
        for (int i = 0; i < pool->count; i++) queue_free(&pool->initiators[i].queue);
        if (pool->target) ibv_destroy_qp(pool->target);
        if (pool->idle_srq) ibv_destroy_srq(pool->idle_srq);
    }
    reliable_close(&dc->reliable);
}

static const struct transport_ops ops = {RELIABLE_OPS, .close = close_dc,
                                         .attend = endpoint_attend};

const struct kind dc_kind = {.method = METHOD_DC,
                             .bytes = sizeof(struct dc),
                             .ops = &ops,
                             .start = start,
                             .transmit = reliable_transmit,
                             .receive = reliable_receive,
                             .tick = tick};
