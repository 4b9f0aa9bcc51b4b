/* ud: one datagram queue pair for all peers, with a flow for each that is in use. */
#include "transport/verbs/batch.h"
#include "transport/verbs/flow.h"
#include "transport/verbs/kinds.h"
#include "transport/verbs/multicast.h"
#include "util/error.h"

#include <errno.h>
#include <stdlib.h>

enum {
    DEPTH = 512,
    SEND_BUFFERS = 512,
    SEND_BUFFERS_MIN = 6, /* the smallest frame at the smallest MTU, and an acknowledgement */
    RECEIVES_PER_PEER = 16,
    RECEIVES_MIN = 512,
    RECEIVES_MAX = 4096,
};

/* Outlives its link, and may never have one. */
struct conversation {
    struct flow flow;
    struct ud_link *link;
    const char *why; /* it was closed; or NULL */
    struct list closed;
};

struct ud_link {
    struct endpoint_link base;
    struct flow *flow; /* NULL unless it stands */
    struct conversation *conversation;
    size_t share; /* of a divisible packet: what needs no putting together at the peer */
};

struct ud {
    struct endpoint endpoint;
    struct flows flows;
    struct conversation **slots; /* by the handle of their session */
    uint32_t slot_count;
    uint32_t first_free; /* no slot before this is empty */
    struct list closed;
};

static struct ud *ud_of(const struct conversation *conversation)
{
    return container_of(conversation->flow.flows, struct ud, flows);
}

/* ---- Sessions -------------------------------------------------------------------------------- */

static bool find_free_slot(struct ud *ud)
{
    while (ud->first_free < ud->slot_count && ud->slots[ud->first_free]) ud->first_free++;
    if (ud->first_free < ud->slot_count) return true;
    uint32_t count = 2 * ud->slot_count + 16;
    struct conversation **slots = reallocarray(ud->slots, count, sizeof(struct conversation *));
    if (!slots) return false;
    while (ud->slot_count < count) slots[ud->slot_count++] = NULL;
    ud->slots = slots;
    return true;
}

static int create(struct sessions *sessions, uint32_t rail, struct session **session)
{
    (void)rail;
    struct ud *ud = container_of(sessions, struct ud, flows.sessions);
    struct conversation *conversation = find_free_slot(ud) ? calloc(1, sizeof *conversation) : NULL;
    if (!conversation) return fail_memory("a peer");
    flow_init(&conversation->flow, &ud->flows);
    ud->slots[ud->first_free] = conversation;
    *session = &conversation->flow.session;
    (*session)->handle = ud->first_free;
    return SINEW_OK;
}

static int pair(struct session *session, const struct port_address *remote)
{
    struct conversation *conversation = (struct conversation *)session;
    enum ibv_mtu mtu = port_path_mtu(&ud_of(conversation)->endpoint.rails->port, remote);
    conversation->flow.segment_bytes = mtu_bytes(mtu) - sizeof(struct segment_header);
    return SINEW_OK;
}

static void stand(struct session *session)
{
    struct conversation *conversation = (struct conversation *)session;
    struct ud_link *link = conversation->link;
    if (!link) return;
    link->flow = &conversation->flow;
    link->share = min_size(link->flow->segment_bytes - sizeof(struct record),
                           link->base.link.transport->max_payload);
}

/* An upcall may close the very flow that is delivering, so it is freed later. */
static void closed(struct session *session, const char *why)
{
    struct conversation *conversation = (struct conversation *)session;
    struct ud *ud = ud_of(conversation);
    conversation->why = why;
    if (conversation->link) conversation->link->flow = NULL;
    ud->slots[session->handle] = NULL;
    ud->first_free = min_size(ud->first_free, session->handle);
    list_append(&ud->closed, &conversation->closed);
    ud->endpoint.chores |= CHORES_DUE;
}

static const struct session_ops session_ops = {create, pair, stand, closed};

static int free_closed(struct ud *ud)
{
    int count = 0;
    list_for_each (item, &ud->closed) {
        struct conversation *conversation = container_of(item, struct conversation, closed);
        struct ud_link *link = conversation->link;
        if (link) {
            link->conversation = NULL;
            endpoint_lose_link(&link->base, conversation->why);
        }
        list_remove(item);
        flow_destroy(&conversation->flow);
        free(conversation);
        count++;
    }
    return count;
}

/* ---- Links ----------------------------------------------------------------------------------- */

static int connect_ud(struct transport *transport, const struct link_params *params,
                      struct link **connected)
{
    struct ud *ud = (struct ud *)transport;
    struct ud_link *link = calloc(1, sizeof *link);
    if (!link) return fail_memory("a link");
    struct address remote;
    struct session *session = NULL;
    int result = endpoint_link_init(&ud->endpoint, params, &link->base, &remote);
    if (result == SINEW_OK)
        result = session_begin(&ud->flows.sessions, &link->base, 0, remote.rails, &session);
    if (result != SINEW_OK) {
        free(link);
        return result;
    }
    link->conversation = (struct conversation *)session;
    link->conversation->link = link;
    if (session->stands) stand(session);
    *connected = &link->base.link;
    return SINEW_OK;
}

static void disconnect(struct link *base)
{
    struct ud_link *link = (struct ud_link *)base;
    struct conversation *conversation = link->conversation;
    batch_abandon(&link->base);
    if (conversation) {
        conversation->link = NULL;
        session_close(&conversation->flow.flows->sessions, &conversation->flow.session,
                      "the link was closed");
    }
    free(link);
}

static int transmit(struct endpoint_link *base, const struct record *first, const void *rest,
                    size_t bytes)
{
    struct ud_link *link = (struct ud_link *)base;
    return likely(link->flow) ? flow_send(link->flow, first, rest, bytes) : link_refusal(base);
}

static int send_packet(struct link *base, struct packet *packet)
{
    struct ud_link *link = (struct ud_link *)base;
    return batch_or_send(&link->base, packet, link->share, transmit);
}

/* ---- The transport --------------------------------------------------------------------------- */

static void receive(struct endpoint *endpoint, const struct ibv_wc *arrival, const char *data)
{
    struct ud *ud = (struct ud *)endpoint;
    const struct segment_header *header = (const struct segment_header *)(data + GRH_BYTES);
    if (unlikely(arrival->byte_len < GRH_BYTES + sizeof *header)) return;
    struct conversation *conversation =
        likely(header->slot < ud->slot_count) ? ud->slots[header->slot] : NULL;
    struct flow *flow = (struct flow *)conversation;
    if (likely(flow && header->token == flow->session.serial && flow->segment_bytes))
        flow_receive(flow, header, arrival->byte_len - GRH_BYTES - sizeof *header);
    else
        receive_datagram(endpoint, arrival, data + GRH_BYTES);
}

static int tidy(struct endpoint *endpoint)
{
    struct ud *ud = (struct ud *)endpoint;
    int freed = free_closed(ud);
    flows_acknowledge(&ud->flows);
    return freed;
}

static void tick(struct endpoint *endpoint, int64_t now)
{
    struct ud *ud = (struct ud *)endpoint;
    sessions_tick(&ud->flows.sessions, now);
    flows_tick(&ud->flows, now);
}

static int start(struct endpoint *endpoint)
{
    struct ud *ud = (struct ud *)endpoint;
    const struct port *port = &endpoint->rails->port;
    flows_init(&ud->flows);
    list_init(&ud->closed);

    size_t bytes = GRH_BYTES + mtu_bytes(port->address.mtu);
    size_t receives = max_size(RECEIVES_MIN, RECEIVES_PER_PEER * (size_t)endpoint->params.job_size);
    receives = min_size(receives, min_size(RECEIVES_MAX, port->device.max_qp_wr));
    struct endpoint_sizes sizes = {.rail_count = 1,
                                   .send_count = affordable(SEND_BUFFERS, SEND_BUFFERS_MIN, bytes),
                                   .receive_count = affordable(receives, 4, bytes),
                                   .buffer_bytes = bytes};
    /* All segments of a frame are taken at once. */
    if (sizes.send_count < SEND_BUFFERS / 4)
        endpoint->transport.max_payload = TRANSPORT_PAYLOAD_MIN;

    int result = endpoint_equip(endpoint, sizes);
    if (result == SINEW_OK)
        result = sessions_open(&ud->flows.sessions, &session_ops, endpoint, DEPTH);
    if (result != SINEW_OK) return result;
    endpoint->receives.qp = ud->flows.sessions.queue.qp;
    errno = receives_post(&endpoint->receives);
    return errno ? rail_fail(endpoint->rails, "post receives") : SINEW_OK;
}

static void close_ud(struct transport *transport)
{
    struct ud *ud = (struct ud *)transport;
    sessions_close(&ud->flows.sessions);
    if (ud->slots) free_closed(ud);
    free(ud->slots);
    pool_destroy(&ud->flows.frames);
    endpoint_close(&ud->endpoint);
}

static const struct transport_ops ops = {MULTICAST_OPS,
                                         .close = close_ud,
                                         .connect = connect_ud,
                                         .disconnect = disconnect,
                                         .send = send_packet,
                                         .progress = endpoint_progress,
                                         .attend = endpoint_attend,
                                         .arm = endpoint_arm};

const struct kind ud_kind = {.method = METHOD_UD,
                             .bytes = sizeof(struct ud),
                             .ops = &ops,
                             .start = start,
                             .transmit = transmit,
                             .receive = receive,
                             .tick = tick,
                             .tidy = tidy};
