#include "transport/verbs/endpoint.h"

#include "transport/verbs/batch.h"
#include "transport/verbs/health.h"
#include "transport/verbs/queue.h"
#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { POLL_BATCH = 16 };

_Static_assert(sizeof(struct address) <= TRANSPORT_ADDRESS_MAX, "the address must fit");

static size_t address_bytes(size_t rail_count)
{
    return offsetof(struct address, rails) + rail_count * sizeof(struct rail_address);
}

int endpoint_watch(struct endpoint *endpoint, int descriptor)
{
    struct epoll_event readable = {.events = EPOLLIN};
    if (epoll_ctl(endpoint->transport.descriptor, EPOLL_CTL_ADD, descriptor, &readable) == 0)
        return SINEW_OK;
    return fail(SINEW_ERR_SYSTEM, "cannot watch a descriptor: %m");
}

static int open_descriptors(struct endpoint *endpoint)
{
    endpoint->transport.descriptor = epoll_create1(EPOLL_CLOEXEC);
    endpoint->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (endpoint->transport.descriptor < 0 || endpoint->timer < 0)
        return fail(SINEW_ERR_SYSTEM, "cannot create descriptors to sleep on: %m");
    return endpoint_watch(endpoint, endpoint->timer);
}

int endpoint_open(const struct kind *kind, const struct transport_params *params,
                  struct port *ports, int port_count, struct transport **transport)
{
    struct endpoint *endpoint = calloc(1, kind->bytes);
    if (!endpoint) {
        ports_close(ports, port_count);
        return fail_memory("a transport");
    }
    endpoint->transport = (struct transport){
        .ops = kind->ops, .max_payload = PAYLOAD_MAX, .batches = true, .needs_attendance = true};
    endpoint->kind = kind;
    endpoint->params = *params;
    endpoint->turn = 1;
    endpoint->alarm = NEVER;
    endpoint->rail_count = port_count;
    for (int i = 0; i < port_count; i++) endpoint->rails[i].port = ports[i];
    endpoint->transport.device = ports->context->device->name;
    list_init(&endpoint->groups);
    list_init(&endpoint->queues);
    list_init(&endpoint->halted_queues);
    batches_init(endpoint);

    int result = open_descriptors(endpoint);
    if (result == SINEW_OK) result = kind->start(endpoint);
    if (result != SINEW_OK) {
        kind->ops->close(&endpoint->transport);
        return result;
    }
    endpoint->address.method = kind->method;
    endpoint->address.rail_count = (uint16_t)endpoint->rail_count;
    endpoint->transport.address_bytes = address_bytes(endpoint->rail_count);
    memcpy(endpoint->transport.address, &endpoint->address, endpoint->transport.address_bytes);
    *transport = &endpoint->transport;
    return SINEW_OK;
}

int endpoint_equip(struct endpoint *endpoint, struct endpoint_sizes sizes)
{
    while (endpoint->rail_count > sizes.rail_count)
        rail_close(&endpoint->rails[--endpoint->rail_count]);
    for (int i = 0; i < endpoint->rail_count; i++) {
        struct rail *rail = &endpoint->rails[i];
        int result = rail_open(rail, i == 0 ? sizes.receive_count : 0);
        if (result == SINEW_OK) result = endpoint_watch(endpoint, rail->channel->fd);
        if (result != SINEW_OK) return result;
        endpoint->address.rails[i].port = rail->port.address;
    }
    int result = send_buffers_open(&endpoint->send_buffers, endpoint->rails, sizes.send_count,
                                   sizes.buffer_bytes);
    if (result != SINEW_OK) return result;
    return receives_open(&endpoint->receives, endpoint->rails, sizes.receive_count,
                         sizes.buffer_bytes);
}

void endpoint_close(struct endpoint *endpoint)
{
    receives_close(&endpoint->receives);
    send_buffers_close(&endpoint->send_buffers);
    for (int i = 0; i < endpoint->rail_count; i++) rail_close(&endpoint->rails[i]);
    pool_destroy(&endpoint->batches);
    if (endpoint->timer >= 0) close(endpoint->timer);
    if (endpoint->transport.descriptor >= 0) close(endpoint->transport.descriptor);
    free(endpoint);
}

int endpoint_link_init(struct endpoint *endpoint, const struct link_params *params,
                       struct endpoint_link *link, struct address *remote)
{
    *link = (struct endpoint_link){
        .link.transport = &endpoint->transport, .peer = params->peer, .alias = params->alias};
    *remote = (struct address){0};
    memcpy(remote, params->address, min_size(params->address_bytes, sizeof *remote));
    if (remote->method != endpoint->kind->method || remote->rail_count == 0 ||
        remote->rail_count > RAILS_MAX || params->address_bytes < address_bytes(remote->rail_count))
        return fail(SINEW_ERR_TRANSPORT, "the peer uses another transport: all ranks need the same "
                                         "SINEW_TRANSPORTS and SINEW_RDMA_CM");
    return port_check_remote(&endpoint->rails->port, &remote->rails->port);
}

int endpoint_fail_link(const struct endpoint_link *link)
{
    return fail(SINEW_ERR_PEER, "the link to peer %u on %s has ended: %s", link->peer,
                endpoint_of(&link->link)->rails->port.name, link->why);
}

void endpoint_lose_link(struct endpoint_link *link, const char *why)
{
    struct endpoint *endpoint = endpoint_of(&link->link);
    char text[ERROR_TEXT_MAX];
    snprintf(text, sizeof text, "%s (%s)", why, endpoint->rails->port.name);
    link->why = why;
    batch_abandon(link);
    endpoint->params.up.lost(endpoint->params.owner, link->peer, text);
}

/* ---- Progress -------------------------------------------------------------------------------- */

void endpoint_deliver_batch(struct endpoint *endpoint, peer_id from, const char *frame,
                            size_t bytes)
{
    for (size_t at = 0; at + sizeof(struct record) <= bytes;) {
        const struct record *record = (const struct record *)(frame + at);
        at += sizeof *record + record->bytes;
        if (unlikely(at > bytes)) return;
        endpoint->params.up.deliver(endpoint->params.owner, from, &record->header, record + 1,
                                    record->bytes);
        at = round_up(at, RECORD_ALIGNMENT);
    }
}

/* A datagram queue pair may outlive one bad datagram. One that flushes its buffers has failed, and
 * would hand them straight back. */
static COLD void note_failed_receive(struct endpoint *endpoint, enum ibv_wc_status status)
{
    if (status != IBV_WC_WR_FLUSH_ERR || !endpoint->receives.qp) return;
    queues_halt(endpoint, endpoint->rails, "this rank's queue pair has failed");
    endpoint->receives.qp = NULL;
}

static ALWAYS_INLINE void handle(struct endpoint *endpoint, const struct ibv_wc *completion)
{
    if (!(completion->wr_id & RECEIVE_BIT)) {
        queue_complete(completion);
        return;
    }
    struct receive *receive = (struct receive *)(completion->wr_id - RECEIVE_BIT);
    if (likely(completion->status == IBV_WC_SUCCESS))
        endpoint->kind->receive(endpoint, completion, (const char *)receive->piece.addr);
    else
        note_failed_receive(endpoint, completion->status);
    receive_spend(&endpoint->receives, receive);
}

static ALWAYS_INLINE int poll_rail(struct endpoint *endpoint, struct rail *rail)
{
    struct ibv_wc completions[POLL_BATCH];
    int count = rail_poll(rail, POLL_BATCH, completions);
    if (count <= 0) {
        if (unlikely(count < 0)) rail->why = "this rank's completion queue has failed";
        return 0;
    }
    for (struct ibv_wc *at = completions; at < completions + count; at++) handle(endpoint, at);
    return count;
}

void endpoint_drain(struct endpoint *endpoint)
{
    for (struct rail *rail = endpoint->rails; rail < endpoint->rails + endpoint->rail_count; rail++)
        for (int left = rail->cq->cqe + 1, count = 1; left > 0 && count > 0; left -= count)
            count = poll_rail(endpoint, rail);
}

static NOINLINE int do_chores(struct endpoint *endpoint)
{
    int happened = 0;
    endpoint->chores = 0;
    for (int i = 1; i < endpoint->rail_count; i++) {
        struct rail *rail = &endpoint->rails[i];
        if (rail->credits < rail->credits_max || rail->has_stashed)
            happened += poll_rail(endpoint, rail);
        if (rail->credits < rail->credits_max) endpoint->chores |= CHORES_WAITING;
    }
    if (!list_empty(&endpoint->halted_queues)) happened += queues_settle(endpoint);
    happened += batches_progress(endpoint);
    return happened + (endpoint->kind->tidy ? endpoint->kind->tidy(endpoint) : 0);
}

int endpoint_progress(struct transport *transport)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    int happened = poll_rail(endpoint, endpoint->rails);
    if (unlikely(endpoint->chores)) happened += do_chores(endpoint);
    endpoint->turn++;
    return happened;
}

int endpoint_attend(struct transport *transport)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    int64_t now = clock_now();
    health_check(endpoint, now);
    if (now >= endpoint->alarm) {
        endpoint->alarm = NEVER;
        endpoint->kind->tick(endpoint, now);
    }
    return 0;
}

bool endpoint_arm(struct transport *transport)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    if (endpoint->chores & CHORES_DUE) return false;
    for (int i = 0; i < endpoint->rail_count; i++)
        if (!rail_arm(&endpoint->rails[i])) {
            endpoint->chores |= CHORES_DUE;
            return false;
        }
    /* Setting the timer also makes it unreadable. A time of zero stops it. */
    int64_t alarm = endpoint->alarm == NEVER ? 0 : endpoint->alarm + 1;
    struct itimerspec timer = {.it_value = {alarm / SECOND, alarm % SECOND}};
    return timerfd_settime(endpoint->timer, TFD_TIMER_ABSTIME, &timer, NULL) == 0;
}
