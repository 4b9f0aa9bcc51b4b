/* rc: a connected queue pair for each peer and rail in use, set up over datagrams. */
#include "transport/verbs/rc.h"

#include "transport/verbs/kinds.h"
#include "transport/verbs/multicast.h"
#include "transport/verbs/session.h"
#include "util/error.h"

#include <stdlib.h>

enum { GREETING_DEPTH = 256, PSN_MASK = 0xffffff };

struct rc {
    struct reliable reliable;
    struct sessions sessions;
};

struct connection {
    struct queue queue;
    struct session session;
};

static struct connection *connection_of(struct session *session)
{
    return container_of(session, struct connection, session);
}

struct ibv_qp *rc_create_qp(struct queue *queue, struct ibv_qp_cap *capacity)
{
    return queue_create_plain(queue, IBV_QPT_RC, capacity);
}

void rc_destroy_qp(struct queue *queue)
{
    ibv_destroy_qp(queue->qp);
    queue->qp = NULL;
}

static void close_session(struct queue *queue, const char *why)
{
    struct rc *rc = (struct rc *)queue->endpoint;
    session_close(&rc->sessions, &((struct connection *)queue)->session, why);
}

static void stop(struct queue *queue)
{
    close_session(queue, queue->why);
    rc_destroy_qp(queue);
}

static void ended(struct queue *queue)
{
    lane_lose_queue(queue);
    queue_free(queue);
    free(queue);
}

static const struct queue_ops queue_ops = {queue_post_plain, lane_drained, stop, ended};

/* ---- Sessions -------------------------------------------------------------------------------- */

static int create(struct sessions *sessions, uint32_t rail, struct session **session)
{
    struct endpoint *endpoint = sessions->queue.endpoint;
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) return fail_memory("a connection");
    int result = queue_init(&connection->queue, &queue_ops, endpoint, &endpoint->rails[rail],
                            RELIABLE_DEPTH, rc_create_qp);
    if (result != SINEW_OK) {
        ended(&connection->queue);
        return result;
    }
    connection->session.handle = connection->queue.qp->qp_num;
    *session = &connection->session;
    return SINEW_OK;
}

static bool make_ready_to_receive(struct queue *queue, struct ibv_qp_attr *wanted)
{
    int mask = MASK_RTR | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
               IBV_QP_MIN_RNR_TIMER;
    for (int failures = 0; !qp_enter(queue->qp, IBV_QPS_RTR, wanted, mask);)
        if (!rail_may_retry(queue->rail, ++failures)) return false;
    return true;
}

static int pair(struct session *session, const struct port_address *remote)
{
    struct queue *queue = &connection_of(session)->queue;
    const struct port *port = &queue->rail->port;
    struct ibv_qp_attr wanted = reliable_attributes((struct reliable *)queue->endpoint, port);
    wanted.ah_attr = port_route(port, remote);
    wanted.path_mtu = port_path_mtu(port, remote);
    wanted.dest_qp_num = session->remote_handle;
    wanted.max_rd_atomic = (uint8_t)min_size(port->address.reads, remote->reads);
    wanted.sq_psn = session->serial & PSN_MASK;
    wanted.rq_psn = session->remote_serial & PSN_MASK;
    if (qp_enter(queue->qp, IBV_QPS_INIT, &wanted, MASK_INIT | IBV_QP_ACCESS_FLAGS) &&
        make_ready_to_receive(queue, &wanted) &&
        qp_enter(queue->qp, IBV_QPS_RTS, &wanted, MASK_RTS))
        return SINEW_OK;
    return rail_fail(queue->rail, "connect a queue pair");
}

static void stand(struct session *session)
{
    struct queue *queue = &connection_of(session)->queue;
    if (!queue->why) queue_start(queue);
}

static void closed(struct session *session, const char *why)
{
    queue_halt(&connection_of(session)->queue, why);
}

static const struct session_ops session_ops = {create, pair, stand, closed};

/* ---- The transport --------------------------------------------------------------------------- */

static int open_lane(struct lane *lane)
{
    struct rc *rc = (struct rc *)reliable_of(lane);
    struct session *session = NULL;
    int result = session_begin(&rc->sessions, &lane->link->base, lane->rail,
                               lane->link->remote.rails, &session);
    if (result == SINEW_OK) lane_attach(lane, &connection_of(session)->queue);
    return result;
}

static void close_lane(struct lane *lane, struct queue *queue, const char *why)
{
    (void)lane;
    close_session(queue, why);
}

static const struct lane_ops lane_ops = {.open = open_lane, .close = close_lane};

static int start(struct endpoint *endpoint)
{
    struct rc *rc = (struct rc *)endpoint;
    int result = reliable_start(&rc->reliable, &lane_ops, RAILS_MAX);
    if (result == SINEW_OK)
        result = sessions_open(&rc->sessions, &session_ops, endpoint, GREETING_DEPTH);
    return result;
}

static void close_rc(struct transport *transport)
{
    struct rc *rc = (struct rc *)transport;
    sessions_close(&rc->sessions);
    reliable_close(&rc->reliable);
}

static void receive(struct endpoint *endpoint, const struct ibv_wc *arrival, const char *data)
{
    if (likely(arrival->qp_num != endpoint->address.rails->qp_number))
        reliable_receive(endpoint, arrival, data);
    else
        receive_datagram(endpoint, arrival, data + GRH_BYTES);
}

static void tick(struct endpoint *endpoint, int64_t now)
{
    sessions_tick(&((struct rc *)endpoint)->sessions, now);
    reliable_tick(endpoint, now);
}

static const struct transport_ops ops = {RELIABLE_OPS, MULTICAST_OPS, .close = close_rc,
                                         .attend = endpoint_attend};

const struct kind rc_kind = {.method = METHOD_RC,
                             .bytes = sizeof(struct rc),
                             .ops = &ops,
                             .start = start,
                             .transmit = reliable_transmit,
                             .receive = receive,
                             .tick = tick};
