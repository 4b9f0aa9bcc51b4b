#include "transport/verbs/session.h"

#include "util/error.h"
#include "util/hmac.h"

#include <errno.h>
#include <search.h>
#include <sys/random.h>

#define FIRST_PAUSE (10 * MILLISECOND)
#define LONGEST_PAUSE SECOND
#define SUSPICIOUS_SILENCE (60 * SECOND)

enum greeting_type { HELLO /* wants an answer */, WELCOME, GOODBYE };

struct greeting {
    uint64_t secret;
    uint64_t serial;
    uint64_t echo; /* the receiver's serial, or 0 */
    peer_id from;  /* the sender's number at the receiver */
    peer_id to;    /* and the reverse */
    uint32_t handle;
    uint16_t rail;
    uint16_t type;
    struct port_address home; /* where greetings go */
    struct port_address port; /* of the rail */
};

/* ---- The queue pair -------------------------------------------------------------------------- */

static struct ibv_qp *create_qp(struct queue *queue, struct ibv_qp_cap *capacity)
{
    return queue_create_plain(queue, IBV_QPT_UD, capacity);
}

static void close_all(struct sessions *sessions, const char *why)
{
    while (!list_empty(&sessions->all))
        session_close(sessions, list_first(&sessions->all, struct session, item), why);
}

static void stop(struct queue *queue)
{
    queue->endpoint->receives.qp = NULL;
}

/* Datagrams fail only when the device does. */
static void ended(struct queue *queue)
{
    close_all(container_of(queue, struct sessions, queue), queue->why);
}

static const struct queue_ops queue_ops = {queue_post_plain, NULL, stop, ended};

static int make_ready(struct sessions *sessions)
{
    const struct port *port = &sessions->queue.rail->port;
    struct ibv_qp *qp = sessions->queue.qp;
    struct ibv_qp_attr wanted = {.qp_state = IBV_QPS_INIT,
                                 .qkey = sessions->key,
                                 .pkey_index = port->pkey_index,
                                 .port_num = port->number};
    int error =
        ibv_modify_qp(qp, &wanted, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    wanted.qp_state = IBV_QPS_RTR;
    if (!error) error = ibv_modify_qp(qp, &wanted, IBV_QP_STATE);
    wanted.qp_state = IBV_QPS_RTS;
    return error ? error : ibv_modify_qp(qp, &wanted, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

/* Any host may listen to multicast, and must not learn the secret from it. */
static uint64_t derive(uint64_t secret, const char *purpose)
{
    uint64_t derived = 0;
    struct hmac digest = hmac_of(&secret, sizeof secret, purpose, strlen(purpose));
    memcpy(&derived, digest.bytes, sizeof derived);
    return derived;
}

int sessions_open(struct sessions *sessions, const struct session_ops *ops,
                  struct endpoint *endpoint, uint32_t depth)
{
    endpoint->sessions = sessions;
    sessions->ops = ops;
    /* The key's top bit is privileged. */
    sessions->key = derive(endpoint->params.secret, "queue key") & INT32_MAX;
    endpoint->multicast_key[0] = derive(endpoint->params.secret, "multicast 0");
    endpoint->multicast_key[1] = derive(endpoint->params.secret, "multicast 1");
    list_init(&sessions->all);
    list_init(&sessions->calling);
    int result =
        queue_init(&sessions->queue, &queue_ops, endpoint, endpoint->rails, depth, create_qp);
    if (result != SINEW_OK) return result;
    if ((errno = make_ready(sessions)))
        return rail_fail(endpoint->rails, "start a datagram queue pair");
    if (getrandom(&sessions->last_serial, sizeof sessions->last_serial, 0) < 0)
        return fail(SINEW_ERR_SYSTEM, "cannot get a random number: %m");
    queue_start(&sessions->queue);
    endpoint->address.rails->qp_number = sessions->queue.qp->qp_num;
    return SINEW_OK;
}

void sessions_close(struct sessions *sessions)
{
    if (!sessions->ops) return;
    close_all(sessions, "the transport is closing");
    queues_abandon(sessions->queue.endpoint);
    queue_free(&sessions->queue);
}

bool session_send(struct sessions *sessions, const struct session *session, const void *first,
                  size_t first_bytes, const void *second, size_t second_bytes)
{
    struct ibv_send_wr request;
    session_address(sessions, session, &request);
    struct ibv_sge pieces[] = {{(uintptr_t)first, first_bytes, 0},
                               {(uintptr_t)second, second_bytes, 0}};
    return queue_has_room(&sessions->queue, 1) && queue_send(&sessions->queue, &request, pieces);
}

/* ---- Sessions -------------------------------------------------------------------------------- */

/* The greeting is that of `session`, and goes where `destination` leads. */
static void say(struct sessions *sessions, enum greeting_type type, const struct session *session,
                const struct session *destination)
{
    const struct endpoint *endpoint = sessions->queue.endpoint;
    struct greeting greeting = {.secret = endpoint->params.secret,
                                .serial = session->serial,
                                .echo = session->remote_serial,
                                .from = session->alias,
                                .to = session->peer,
                                .handle = session->handle,
                                .rail = (uint16_t)session->rail,
                                .type = type,
                                .home = endpoint->rails->port.address,
                                .port = endpoint->rails[session->rail].port.address};
    session_send(sessions, destination, &greeting, sizeof greeting, NULL, 0);
}

void session_greet(struct sessions *sessions, struct session *session)
{
    say(sessions, HELLO, session, session);
}

static int compare_sessions(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct session, alias));
}

static struct session *find(struct sessions *sessions, const struct session *like)
{
    struct session **found = tfind(like, &sessions->tree, compare_sessions);
    return found ? *found : NULL;
}

void session_close(struct sessions *sessions, struct session *session, const char *why)
{
    if (session->is_closed) return;
    session->is_closed = true;
    say(sessions, GOODBYE, session, session);
    tdelete(session, &sessions->tree, compare_sessions);
    list_remove(&session->item);
    list_leave(&session->calling);
    sessions->ops->closed(session, why);
}

/* Takes its peer, rail, alias and destination from `model`. */
static int create(struct sessions *sessions, const struct session *model, struct session **created)
{
    int result = sessions->ops->create(sessions, model->rail, created);
    if (result != SINEW_OK) return result;
    struct session *session = *created;
    /* Odd, and so never 0. */
    uint64_t serial = (sessions->last_serial += 2) | 1;
    *session = (struct session){.peer = model->peer,
                                .rail = model->rail,
                                .alias = model->alias,
                                .handle = session->handle,
                                .serial = serial,
                                .route = model->route,
                                .remote_qp_number = model->remote_qp_number};
    list_init(&session->calling);
    list_append(&sessions->all, &session->item);
    if (tsearch(session, &sessions->tree, compare_sessions)) return SINEW_OK;
    session_close(sessions, session, "out of memory");
    return fail_memory("a connection");
}

int session_begin(struct sessions *sessions, const struct endpoint_link *link, uint32_t rail,
                  const struct rail_address *remote, struct session **begun)
{
    struct queue *queue = &sessions->queue;
    if (queue->why)
        return fail(SINEW_ERR_TRANSPORT, "%s has failed: %s", queue->rail->port.name, queue->why);
    struct session model = {.peer = link->peer,
                            .rail = rail,
                            .alias = link->alias,
                            .remote_qp_number = remote->qp_number};
    int result = rail_route(queue->rail, &remote->port, &model.route);
    *begun = find(sessions, &model);
    if (result == SINEW_OK && !*begun) result = create(sessions, &model, begun);
    if (result != SINEW_OK) return result;

    struct session *session = *begun;
    if (session->stands || !list_empty(&session->calling)) return SINEW_OK;
    session->waiting_since = clock_now();
    session->next_call = session->waiting_since + FIRST_PAUSE;
    list_append(&sessions->calling, &session->calling);
    endpoint_set_alarm(queue->endpoint, session->next_call);
    session_greet(sessions, session);
    return SINEW_OK;
}

void session_note_silence(struct sessions *sessions, const struct session *session,
                          int64_t duration)
{
    if (duration < SUSPICIOUS_SILENCE || sessions->has_warned) return;
    sessions->has_warned = true;
    warning("peer %u has not answered on %s for a minute; if it is running, check that "
            "SINEW_DEVICES names ports that reach each other",
            session->peer, sessions->queue.rail->port.name);
}

void sessions_tick(struct sessions *sessions, int64_t now)
{
    list_for_each (item, &sessions->calling) {
        struct session *session = container_of(item, struct session, calling);
        if (now >= session->next_call) {
            int64_t waited = now - session->waiting_since;
            session->next_call = now + (waited < LONGEST_PAUSE ? waited : LONGEST_PAUSE);
            session_greet(sessions, session);
            session_note_silence(sessions, session, waited);
        }
        endpoint_set_alarm(sessions->queue.endpoint, session->next_call);
    }
}

static void hear(struct sessions *sessions, struct session *session,
                 const struct greeting *greeting)
{
    if (!session->remote_serial) {
        session->remote_serial = greeting->serial;
        session->remote_handle = greeting->handle;
        const struct port *port = &sessions->queue.endpoint->rails[session->rail].port;
        if (port_check_remote(port, &greeting->port) != SINEW_OK ||
            sessions->ops->pair(session, &greeting->port) != SINEW_OK) {
            if (session->rail == 0) warning("peer %u: %s", session->peer, sinew_last_error());
            session_close(sessions, session, "the connection could not be made");
            return;
        }
    }
    if (greeting->echo && !session->stands) {
        session->stands = true;
        list_leave(&session->calling);
        sessions->ops->stand(session);
    }
    if (greeting->type == HELLO) say(sessions, session->stands ? WELCOME : HELLO, session, session);
}

static struct session *admit(struct sessions *sessions, const struct session *caller)
{
    struct session *session = NULL;
    if (create(sessions, caller, &session) == SINEW_OK) return session;
    if (caller->rail == 0) warning("cannot accept peer %u: %s", caller->peer, sinew_last_error());
    return NULL;
}

void sessions_receive(struct sessions *sessions, const struct ibv_wc *arrival, const char *data)
{
    const struct endpoint *endpoint = sessions->queue.endpoint;
    const struct greeting *greeting = (const struct greeting *)data;
    if (arrival->byte_len != GRH_BYTES + sizeof *greeting ||
        greeting->secret != endpoint->params.secret || greeting->rail >= endpoint->rail_count ||
        !greeting->serial)
        return;

    /* The session as the sender imagines it here. */
    struct session claimed = {.peer = greeting->from,
                              .rail = greeting->rail,
                              .alias = greeting->to,
                              .serial = greeting->echo | !greeting->echo,
                              .remote_serial = greeting->serial,
                              .remote_qp_number = arrival->src_qp};
    struct session *session = find(sessions, &claimed);
    bool is_echo = session && session->serial == greeting->echo;
    if (greeting->type == GOODBYE) {
        if (is_echo || (session && session->remote_serial == greeting->serial))
            session_close(sessions, session, "the peer has closed the connection");
        return;
    }
    if (rail_route(sessions->queue.rail, &greeting->home, &claimed.route) != SINEW_OK) return;
    if (!session && !greeting->echo) session = admit(sessions, &claimed);

    if (!session || (greeting->echo && !is_echo))
        say(sessions, GOODBYE, &claimed, &claimed);
    else if (session->remote_serial && session->remote_serial != greeting->serial)
        say(sessions, HELLO, session, &claimed); /* if ours is the stale one, it says goodbye */
    else
        hear(sessions, session, greeting);
}
