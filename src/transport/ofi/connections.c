/* Two peers share one connection, so that data carries the acknowledgements. When both call at
 * once, the call from the lower identity prevails. */
#include "transport/ofi/connections.h"

#include "transport/ofi/completions.h"
#include "transport/ofi/leaks.h"
#include "transport/ofi/listeners.h"
#include "util/clock.h"

#include <errno.h>
#include <poll.h>
#include <rdma/fi_cm.h>
#include <search.h>
#include <stdlib.h>

/* A peer that is slow to answer looks the same as an address that swallows packets. So after this
 * long the next address is tried too, and no attempt is given up. */
#define HEAD_START (250 * MILLISECOND)

_Static_assert(sizeof(struct address_list) <= TRANSPORT_ADDRESS_MAX, "an address must fit");

enum { TURNS_PER_ATTENDANCE = 256 };

/* Comes with a call. */
struct greeting {
    uint64_t secret;
    uint64_t callee; /* identities */
    uint64_t caller;
    uint64_t from;
};

/* Comes with a refusal that only means "not now". */
static const char call_again[] = "again";

/* A link's attempts to reach its peer. */
struct dial {
    struct list item;
    struct fabric_link *link;
    int64_t next_start;
    size_t count;
    size_t started;
    size_t failed;
    struct ip_address addresses[ADDRESSES_MAX];
    struct fid_ep *attempts[ADDRESSES_MAX];
};

struct connections {
    struct listeners listeners;
    bool is_closing;
    struct ifaddrs *interfaces;
    void *links; /* a search tree of those that have not ended */
    struct list dials;
    unsigned turns;
};

static int compare_links(const void *a, const void *b)
{
    const struct fabric_link *left = a;
    const struct fabric_link *right = b;
    if (left->identity != right->identity) return left->identity < right->identity ? -1 : 1;
    return (left->peer > right->peer) - (left->peer < right->peer);
}

static void unlist(struct fabric_link *link)
{
    void **tree = &link->fabric->connections->links;
    struct fabric_link **found = tfind(link, tree, compare_links);
    if (found && *found == link) tdelete(link, tree, compare_links);
}

static struct fabric_link *find_link(struct fabric *fabric, uint64_t identity, peer_id peer)
{
    struct fabric_link wanted = {.identity = identity, .peer = peer};
    struct fabric_link **found = tfind(&wanted, &fabric->connections->links, compare_links);
    if (!found || (*found)->state != LINK_ENDED) return found ? *found : NULL;
    unlist(*found);
    return NULL;
}

/* A process's link to itself has two ends, and needs no finding. */
static struct fabric_link *add_link(struct fabric *fabric, uint64_t identity, peer_id peer)
{
    struct fabric_link *link = link_create(fabric, peer);
    if (!link) return NULL;
    link->identity = identity;
    if (identity == fabric->identity || tsearch(link, &fabric->connections->links, compare_links))
        return link;
    link_unreference(link);
    return NULL;
}

static int open_endpoint(struct fabric_link *link, struct fi_info *info, struct fid_ep **endpoint)
{
    struct fabric *fabric = link->fabric;
    struct fid_ep *opened = NULL;
    int status = fi_endpoint(fabric->domain, info, &opened, link);
    if (status != 0) return status;
    status = fi_ep_bind(opened, &fabric->events->fid, 0);
    if (status == 0) status = fi_ep_bind(opened, &fabric->endpoint->fid, 0);
    if (status == 0)
        status = MAY_LEAK(fi_ep_bind(opened, &fabric->completions->fid, FI_TRANSMIT | FI_RECV));
    if (status == 0) status = fi_enable(opened);
    if (status == 0)
        *endpoint = opened;
    else
        CLOSE(opened);
    return status;
}

/* ---- Calling --------------------------------------------------------------------------------- */

static void stop_dialing(struct fabric_link *link)
{
    struct dial *dial = link->dial;
    if (!dial) return;
    for (size_t i = 0; i < dial->started; i++)
        if (dial->attempts[i] != link->endpoint) CLOSE(dial->attempts[i]);
    list_remove(&dial->item);
    free(dial);
    link->dial = NULL;
}

static int call(struct dial *dial, size_t index)
{
    struct fabric_link *link = dial->link;
    struct fabric *fabric = link->fabric;
    union socket_address destination;
    /* With no source address, the kernel picks the one that suits its route. */
    struct fi_info info = *fabric->info;
    info.src_addr = NULL;
    info.src_addrlen = 0;
    info.dest_addr = &destination;
    info.dest_addrlen = address_to_socket(&dial->addresses[index], &destination);
    info.addr_format = destination.any.sa_family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
    struct greeting greeting = {fabric->secret, link->identity, fabric->identity, link->alias};
    int status = open_endpoint(link, &info, &dial->attempts[index]);
    if (status != 0) return status;
    return fi_connect(dial->attempts[index], &destination, &greeting, sizeof greeting);
}

static void drop_attempt(struct dial *dial, size_t index)
{
    CLOSE(dial->attempts[index]);
    dial->attempts[index] = NULL;
}

static void fail_attempt(struct dial *dial, size_t index, int error)
{
    drop_attempt(dial, index);
    dial->next_start = 0;
    /* The likeliest address has the most telling error. */
    if (index == 0) dial->link->error = error;
    if (++dial->failed < dial->count) return;
    dial->link->unreached = dial->addresses[0];
    link_end(dial->link, dial->link->error);
}

static void start_attempts(struct dial *dial, int64_t now)
{
    while (dial->link->state == LINK_CONNECTING && dial->started < dial->count &&
           now >= dial->next_start) {
        size_t index = dial->started++;
        dial->next_start = now + HEAD_START;
        int status = call(dial, index);
        if (status != 0) fail_attempt(dial, index, -status);
    }
}

static void on_refusal(struct dial *dial, const struct fi_eq_err_entry *refusal)
{
    size_t index = 0;
    while (index < dial->started && (struct fid *)dial->attempts[index] != refusal->fid) index++;
    if (index == dial->started) return;
    int error = refusal->err;
    if (refusal->err_data && refusal->err_data_size == sizeof call_again &&
        memcmp(refusal->err_data, call_again, sizeof call_again) == 0) {
        drop_attempt(dial, index);
        error = -call(dial, index);
    }
    if (error) fail_attempt(dial, index, error);
}

int connections_link(struct fabric *fabric, const struct link_params *params,
                     struct fabric_link **link)
{
    struct address_list peer = {0};
    memcpy(&peer, params->address, min_size(params->address_bytes, sizeof peer));
    if (!peer.entries[0].port) return fail(SINEW_ERR_PEER, "its address is not one for tcp");
    *link = find_link(fabric, peer.identity, params->peer);
    if (*link && (*link)->claimed) return fail(SINEW_ERR_ARGUMENT, "it has a link already");
    struct dial *dial = NULL;
    if (!*link) {
        dial = calloc(1, sizeof *dial);
        *link = dial ? add_link(fabric, peer.identity, params->peer) : NULL;
    }
    if (!*link) {
        free(dial);
        return fail_memory("a link");
    }
    (*link)->claimed = true;
    (*link)->alias = params->alias;
    if (!dial) return SINEW_OK;

    (*link)->dial = dial;
    dial->link = *link;
    dial->count = addresses_rank(&peer, fabric->connections->interfaces, dial->addresses);
    list_append(&fabric->connections->dials, &dial->item);
    start_attempts(dial, clock_now());
    return SINEW_OK;
}

/* ---- Answering ------------------------------------------------------------------------------- */

static bool yields_to(const struct fabric_link *link, const struct greeting *greeting)
{
    return link->state == LINK_CONNECTING && greeting->caller < link->fabric->identity;
}

static void answer(struct fabric *fabric, const struct fi_eq_cm_entry *request, size_t bytes)
{
    struct fid_pep *listener = container_of(request->fid, struct fid_pep, fid);
    struct greeting greeting = {0};
    if (bytes == sizeof *request + sizeof greeting)
        memcpy(&greeting, request->data, sizeof greeting);
    if (greeting.secret != fabric->secret || greeting.callee != fabric->identity ||
        fabric->connections->is_closing) {
        fi_reject(listener, request->info->handle, NULL, 0);
        return;
    }
    struct fabric_link *link = find_link(fabric, greeting.caller, (peer_id)greeting.from);
    if (link && !yields_to(link, &greeting)) {
        fi_reject(listener, request->info->handle, call_again, sizeof call_again);
        return;
    }
    if (!link) link = add_link(fabric, greeting.caller, (peer_id)greeting.from);
    int status = link ? open_endpoint(link, request->info, &link->endpoint) : -FI_ENOMEM;
    if (status == 0) status = fi_accept(link->endpoint, NULL, 0);
    if (status != 0) {
        fi_reject(listener, request->info->handle, NULL, 0);
        if (link) link_end(link, -status);
        return;
    }
    stop_dialing(link);
    link->state = LINK_UP;
}

/* ---- Events ---------------------------------------------------------------------------------- */

/* Looking for events moves data too. And when a peer hangs up, libfabric 1.17 takes errno for the
 * cause: after a stale EAGAIN it would go on waiting, or lose the caller's descriptor. */
static void prepare_for_events(struct fabric *fabric)
{
    fabric->is_drained = false;
    errno = 0;
}

static void on_connected(struct fid *endpoint)
{
    struct fabric_link *link = endpoint->context;
    if (link->state != LINK_CONNECTING) return;
    link->endpoint = container_of(endpoint, struct fid_ep, fid);
    link->state = LINK_UP;
    link->error = 0;
    stop_dialing(link);
}

static void on_closed(const struct fi_eq_err_entry *event)
{
    struct fabric_link *link = event->fid->context;
    if (!link) return;
    if (link->dial)
        on_refusal(link->dial, event);
    else
        link_end(link, event->err);
}

static bool handle_event(struct fabric *fabric)
{
    union {
        struct fi_eq_cm_entry entry;
        char room[sizeof(struct fi_eq_cm_entry) + sizeof(struct greeting) + 1];
    } event;
    struct fi_eq_err_entry failure = {0};
    uint32_t kind = 0;
    prepare_for_events(fabric);
    ssize_t bytes = MAY_LEAK(fi_eq_read(fabric->events, &kind, &event, sizeof event, 0));
    if (bytes == -FI_EAVAIL && fi_eq_readerr(fabric->events, &failure, 0) > 0) {
        on_closed(&failure);
        return true;
    }
    if (bytes < 0) return false;
    if (kind == FI_CONNREQ) {
        answer(fabric, &event.entry, (size_t)bytes);
        fi_freeinfo(event.entry.info);
    } else if (kind == FI_CONNECTED) {
        on_connected(event.entry.fid);
    } else if (kind == FI_SHUTDOWN) {
        on_closed(&(struct fi_eq_err_entry){.fid = event.entry.fid, .err = FI_ESHUTDOWN});
    }
    return true;
}

int connections_attend(struct fabric *fabric)
{
    int happened = 0;
    while (handle_event(fabric)) happened++;
    list_for_each (item, &fabric->connections->dials)
        start_attempts(container_of(item, struct dial, item), clock_now());
    return happened;
}

bool connections_are_due(struct fabric *fabric)
{
    struct connections *connections = fabric->connections;
    return ++connections->turns % TURNS_PER_ATTENDANCE == 0 || !list_empty(&connections->dials);
}

/* ---- Sleeping -------------------------------------------------------------------------------- */

/* The event queue's descriptor watches every socket. So the completion queue does without one,
 * which would cost two system calls for each sleep. Wait sets are deprecated in 2.x, but in 1.17
 * only fi_wait resets a descriptor: TCP's fi_trywait does nothing there. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static int open_queues(struct fabric *fabric)
{
    TRY(fi_wait_open, fabric->handle, &(struct fi_wait_attr){.wait_obj = FI_WAIT_FD},
        &fabric->waits);
    TRY(fi_control, &fabric->waits->fid, FI_GETWAIT, &fabric->transport.descriptor);
    struct fi_eq_attr events = {.wait_obj = FI_WAIT_SET, .wait_set = fabric->waits};
    TRY(fi_eq_open, fabric->handle, &events, &fabric->events, NULL);
    struct fi_cq_attr completions = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_NONE};
    TRY(fi_cq_open, fabric->domain, &completions, &fabric->completions, NULL);
    TRY(fi_srx_context, fabric->domain, fabric->info->rx_attr, &fabric->endpoint, NULL);
    TRY(fi_ep_bind, fabric->endpoint, &fabric->completions->fid, FI_RECV);
    return SINEW_OK;
}

/* Looking takes system calls. An event keeps the descriptor readable and so ends the next sleep at
 * once, which is why it is enough to look after a sleep that brought no completion. */
static bool has_events(struct fabric *fabric)
{
    bool was_in_vain = !fabric->has_finished_any;
    fabric->has_finished_any = false;
    struct pollfd watch = {.fd = fabric->transport.descriptor, .events = POLLIN};
    if (!was_in_vain || poll(&watch, 1, 0) == 0) return false;
    prepare_for_events(fabric);
    return MAY_LEAK(fi_wait(fabric->waits, 0)) != -FI_ETIMEDOUT;
}

bool connections_arm(struct fabric *fabric)
{
    if (!has_events(fabric)) return fabric->is_drained || !completions_read_ahead(fabric);
    fabric->connections->turns = TURNS_PER_ATTENDANCE - 1; /* so the next `progress` attends */
    return false;
}

#pragma GCC diagnostic pop

/* ---- Opening and closing --------------------------------------------------------------------- */

void connections_hang_up(struct fabric_link *link)
{
    unlist(link);
    stop_dialing(link);
    /* Closing alone would tell the peer nothing while a forked child has the socket too. */
    if (link->endpoint) fi_shutdown(link->endpoint, 0);
    CLOSE(link->endpoint);
    link->endpoint = NULL;
}

int connections_open(struct fabric *fabric, struct fi_info *devices)
{
    struct connections *self = fabric->connections = calloc(1, sizeof *self);
    if (!self) return fail_memory("connections");
    list_init(&self->dials);
    if (getifaddrs(&self->interfaces) != 0)
        return fail(SINEW_ERR_SYSTEM, "cannot list the network interfaces: %m");
    int result = open_queues(fabric);
    return result == SINEW_OK ? listeners_open(&self->listeners, fabric, devices) : result;
}

void connections_close(struct fabric *fabric)
{
    struct connections *self = fabric->connections;
    if (!self) return;
    /* Only a refusal frees what libfabric holds for a caller. */
    self->is_closing = true;
    listeners_stop(&self->listeners);
    while (self->listeners.count && handle_event(fabric)) continue;
    listeners_close(&self->listeners);
    if (self->interfaces) freeifaddrs(self->interfaces);
    free(self);
}
