/* rc through librdmacm, which iWARP needs.
 *
 * Each direction has a connection of its own. So nobody has to yield when both sides begin at
 * once, and the side that connects is the first to send, as iWARP demands. The queue pairs are
 * ours, because librdmacm's would wait 655 ms whenever the receiver has no buffer. */
#include "transport/verbs/cm.h"
#include "transport/verbs/kinds.h"
#include "transport/verbs/rc.h"
#include "util/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

enum { BACKLOG = 1024, RESOLVE_MS = 10000 };

struct rc_cm {
    struct reliable reliable;
    struct rdma_event_channel *channel;
    struct rdma_cm_id *listener;
    struct list connections;
};

struct connection {
    struct queue queue;
    struct rdma_cm_id *id;
    struct list item;
};

static void stop(struct queue *queue)
{
    struct connection *connection = (struct connection *)queue;
    rc_destroy_qp(queue);
    if (connection->id) rdma_destroy_id(connection->id);
}

static void ended(struct queue *queue)
{
    lane_lose_queue(queue);
    list_remove(&((struct connection *)queue)->item);
    queue_free(queue);
    free(queue);
}

static const struct queue_ops queue_ops = {queue_post_plain, NULL, stop, ended};

static int create_connection(struct rc_cm *rc, uint32_t depth, struct connection **created)
{
    struct endpoint *endpoint = &rc->reliable.endpoint;
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) return fail_memory("a connection");
    list_append(&rc->connections, &connection->item);
    int result =
        queue_init(&connection->queue, &queue_ops, endpoint, endpoint->rails, depth, rc_create_qp);
    if (result == SINEW_OK)
        *created = connection;
    else
        ended(&connection->queue);
    return result;
}

/* The kernel supplies the route, and we the patience. */
static bool enter(struct connection *connection, enum ibv_qp_state state)
{
    struct queue *queue = &connection->queue;
    struct ibv_qp_attr ours =
        reliable_attributes((struct reliable *)queue->endpoint, &queue->rail->port);
    struct ibv_qp_attr wanted = {.qp_state = state};
    int mask = 0;
    if (rdma_init_qp_attr(connection->id, &wanted, &mask) != 0) return false;
    wanted.qp_access_flags = ours.qp_access_flags;
    wanted.min_rnr_timer = ours.min_rnr_timer;
    wanted.timeout = ours.timeout;
    return qp_enter(queue->qp, state, &wanted, mask);
}

static bool make_ready(struct connection *connection)
{
    return enter(connection, IBV_QPS_INIT) && enter(connection, IBV_QPS_RTR) &&
           enter(connection, IBV_QPS_RTS);
}

static struct rdma_conn_param terms(const struct connection *connection, uint8_t peer_reads)
{
    const struct queue *queue = &connection->queue;
    struct ibv_qp_attr ours =
        reliable_attributes((struct reliable *)queue->endpoint, &queue->rail->port);
    uint8_t reads = (uint8_t)min_size(ours.max_rd_atomic, peer_reads);
    return (struct rdma_conn_param){.responder_resources = reads,
                                    .initiator_depth = reads,
                                    .retry_count = ours.retry_cnt,
                                    .rnr_retry_count = ours.rnr_retry,
                                    .srq = 1,
                                    .qp_num = queue->qp->qp_num};
}

/* ---- Connecting ------------------------------------------------------------------------------ */

static bool resolve(struct connection *connection)
{
    struct endpoint *endpoint = connection->queue.endpoint;
    struct sockaddr_in6 source = endpoint->address.listener;
    source.sin6_port = 0;
    uint8_t class = endpoint->rails->port.traffic_class;
    if (rdma_create_id(((struct rc_cm *)endpoint)->channel, &connection->id, connection,
                       RDMA_PS_TCP) != 0)
        return false;
    if (*endpoint->params.settings->traffic_class &&
        rdma_set_option(connection->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &class, 1) != 0)
        return false;
    return rdma_resolve_addr(connection->id, (struct sockaddr *)&source,
                             (struct sockaddr *)&connection->queue.lane->link->remote.listener,
                             RESOLVE_MS) == 0;
}

static bool ask(struct connection *connection)
{
    struct queue *queue = &connection->queue;
    struct rdma_conn_param asked = terms(connection, queue->lane->link->remote.rails->port.reads);
    asked.private_data = &queue->endpoint->params.secret;
    asked.private_data_len = sizeof queue->endpoint->params.secret;
    return enter(connection, IBV_QPS_INIT) && rdma_connect(connection->id, &asked) == 0;
}

static int open_lane(struct lane *lane)
{
    struct connection *connection = NULL;
    int result = create_connection((struct rc_cm *)reliable_of(lane), RELIABLE_DEPTH, &connection);
    if (result != SINEW_OK) return result;
    lane_attach(lane, &connection->queue);
    if (resolve(connection)) return SINEW_OK;
    result = rail_fail(connection->queue.rail, "resolve the peer's address");
    connection->queue.lane = NULL;
    queue_halt(&connection->queue, "its address was not resolved");
    return result;
}

static void close_lane(struct lane *lane, struct queue *queue, const char *why)
{
    (void)lane;
    queue_halt(queue, why);
}

static const struct lane_ops lane_ops = {.open = open_lane, .close = close_lane};

static bool is_harmless(enum rdma_cm_event_type type)
{
    return type == RDMA_CM_EVENT_ADDR_CHANGE || type == RDMA_CM_EVENT_TIMEWAIT_EXIT;
}

/* Returns whether the connection goes on. */
static bool advance(struct connection *connection, const struct rdma_cm_event *event)
{
    bool is_outgoing = connection->queue.lane != NULL;
    if (!is_outgoing) return event->event == RDMA_CM_EVENT_ESTABLISHED || is_harmless(event->event);
    switch (event->event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return rdma_resolve_route(connection->id, RESOLVE_MS) == 0;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return ask(connection);
    case RDMA_CM_EVENT_CONNECT_RESPONSE: /* InfiniBand and RoCE leave the last step to us */
        if (!make_ready(connection) || rdma_establish(connection->id) != 0) return false;
        queue_start(&connection->queue);
        return true;
    case RDMA_CM_EVENT_ESTABLISHED:
        if (!connection->queue.refill) queue_start(&connection->queue);
        return true;
    case RDMA_CM_EVENT_UNREACHABLE: /* a timeout, so the peer may only be slow */
        if (event->status != -ETIMEDOUT) return false;
        rdma_destroy_id(connection->id);
        connection->id = NULL;
        return resolve(connection);
    default:
        return is_harmless(event->event);
    }
}

static const char *explain(enum rdma_cm_event_type type)
{
    if (type == RDMA_CM_EVENT_DISCONNECTED) return "the peer has closed the connection";
    if (type == RDMA_CM_EVENT_REJECTED) return "the peer has gone, or refuses the connection";
    return rdma_event_str(type);
}

/* ---- Accepting ------------------------------------------------------------------------------- */

static bool proves_secret(const struct rc_cm *rc, const struct rdma_conn_param *asked)
{
    const uint64_t *secret = &rc->reliable.endpoint.params.secret;
    return asked->private_data_len >= sizeof *secret &&
           memcmp(asked->private_data, secret, sizeof *secret) == 0;
}

static void answer(struct rc_cm *rc, const struct rdma_cm_event *event, bool is_trusted)
{
    struct connection *connection = NULL;
    if (is_trusted && create_connection(rc, 1, &connection) != SINEW_OK)
        warning("cannot accept a peer: %s", sinew_last_error());
    if (!connection) {
        rdma_reject(event->id, NULL, 0);
        rdma_destroy_id(event->id);
        return;
    }
    connection->id = event->id;
    connection->id->context = connection;
    struct rdma_conn_param granted = terms(connection, event->param.conn.responder_resources);
    if (!make_ready(connection) || rdma_accept(connection->id, &granted) != 0)
        queue_halt(&connection->queue, "it could not be accepted");
}

static int attend(struct transport *transport)
{
    struct rc_cm *rc = (struct rc_cm *)transport;
    int happened = 0;
    for (struct rdma_cm_event *lent; rdma_get_cm_event(rc->channel, &lent) == 0; happened++) {
        /* An id cannot be destroyed while one of its events is on loan. */
        struct rdma_cm_event event = *lent;
        bool is_request = event.event == RDMA_CM_EVENT_CONNECT_REQUEST;
        bool is_trusted = is_request && proves_secret(rc, &event.param.conn);
        rdma_ack_cm_event(lent);
        struct connection *connection = event.id->context;
        if (is_request)
            answer(rc, &event, is_trusted);
        else if (connection && !connection->queue.why && !advance(connection, &event))
            queue_halt(&connection->queue, explain(event.event));
    }
    return happened + endpoint_attend(transport);
}

static int listen_on_port(struct rc_cm *rc)
{
    struct endpoint *endpoint = &rc->reliable.endpoint;
    int result = cm_bind(&endpoint->rails->port, rc->channel, RDMA_PS_TCP, &rc->listener);
    if (result != SINEW_OK) return result;
    if (rdma_listen(rc->listener, BACKLOG) != 0) return rail_fail(endpoint->rails, "listen");
    endpoint->address.listener = rc->listener->route.addr.src_sin6;
    return SINEW_OK;
}

/* ---- The transport --------------------------------------------------------------------------- */

static int start(struct endpoint *endpoint)
{
    struct rc_cm *rc = (struct rc_cm *)endpoint;
    rc->channel = rdma_create_event_channel();
    if (!rc->channel)
        return fail(SINEW_ERR_UNSUPPORTED, "librdmacm needs the kernel module rdma_ucm: %m");
    list_init(&rc->connections);
    fcntl(rc->channel->fd, F_SETFL, O_NONBLOCK);
    int result = reliable_start(&rc->reliable, &lane_ops, 1);
    if (result == SINEW_OK) result = endpoint_watch(endpoint, rc->channel->fd);
    return result == SINEW_OK ? listen_on_port(rc) : result;
}

static void close_rc(struct transport *transport)
{
    struct rc_cm *rc = (struct rc_cm *)transport;
    if (rc->channel) {
        list_for_each (item, &rc->connections)
            queue_halt(&container_of(item, struct connection, item)->queue, "it is closing");
        queues_abandon(&rc->reliable.endpoint);
        if (rc->listener) rdma_destroy_id(rc->listener);
        rdma_destroy_event_channel(rc->channel);
    }
    reliable_close(&rc->reliable);
}

static const struct transport_ops ops = {RELIABLE_OPS, .close = close_rc, .attend = attend};

const struct kind rc_cm_kind = {.method = METHOD_RC_CM,
                                .bytes = sizeof(struct rc_cm),
                                .ops = &ops,
                                .start = start,
                                .transmit = reliable_transmit,
                                .receive = reliable_receive,
                                .tick = reliable_tick};
