/* The libfabric provider: opens and closes a fabric and its links. */
#include "transport/ofi/connections.h"
#include "transport/ofi/devices.h"
#include "transport/ofi/direct.h"
#include "transport/ofi/frame.h"
#include "transport/ofi/onesided.h"
#include "transport/ofi/progress.h"
#include "transport/ofi/receive.h"
#include "transport/ofi/region.h"
#include "transport/ofi/send.h"

#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

enum {
    /* A connection leaves data in its socket until there is a buffer. A NIC has nowhere to. */
    CONNECTED_BUFFERS_MIN = 8,
    CONNECTED_BUFFERS_MAX = 64,
    UNCONNECTED_BUFFERS = 128,
};

/* ---- Links ----------------------------------------------------------------------------------- */

static int link_by_address(struct fabric *fabric, const struct link_params *params,
                           struct fabric_link **link)
{
    /* Zeros follow, for providers that read a longer address or a string's end. */
    unsigned char address[TRANSPORT_ADDRESS_MAX + 1] = {0};
    memcpy(address, params->address, min_size(params->address_bytes, TRANSPORT_ADDRESS_MAX));
    fi_addr_t number = FI_ADDR_NOTAVAIL;
    if (fi_av_insert(fabric->peers, address, 1, &number, 0, NULL) != 1)
        return fail(SINEW_ERR_PEER, "libfabric's provider %s does not accept its address",
                    fabric->quirks.provider);
    *link = link_create(fabric, params->peer);
    if (!*link) return fail_memory("a link");
    (*link)->state = LINK_UP;
    (*link)->endpoint = fabric->endpoint;
    (*link)->address = number;
    (*link)->alias = params->alias;
    (*link)->claimed = true;
    return SINEW_OK;
}

static int connect_link(struct transport *transport, const struct link_params *params,
                        struct link **link)
{
    struct fabric *fabric = fabric_of(transport);
    struct fabric_link *made = NULL;
    int result = fabric->connections ? connections_link(fabric, params, &made)
                                     : link_by_address(fabric, params, &made);
    if (result == SINEW_OK) *link = &made->link;
    return result;
}

static void disconnect_link(struct link *base)
{
    struct fabric_link *link = link_of(base);
    link->released = true;
    link_end(link, FI_ECANCELED);
    if (link->fabric->connections) connections_hang_up(link);
    direct_abandon(link);
    link_unreference(link);
}

/* ---- Opening and closing --------------------------------------------------------------------- */

static void close_fabric(struct transport *transport)
{
    struct fabric *fabric = fabric_of(transport);
    list_for_each (item, &fabric->links) {
        struct fabric_link *link = container_of(item, struct fabric_link, all);
        if (fabric->connections) connections_hang_up(link);
        free(link);
    }
    connections_close(fabric);
    /* An endpoint will not close while it has regions; other regions outlive posted buffers. */
    if (fabric->info && fabric_has_mr_mode(fabric, FI_MR_ENDPOINT)) frames_deregister(fabric);
    CLOSE(fabric->endpoint);
    frames_free(fabric);
    CLOSE(fabric->peers);
    CLOSE(fabric->completions);
    CLOSE(fabric->events);
    CLOSE(fabric->waits);
    CLOSE(fabric->domain);
    CLOSE(fabric->handle);
    fi_freeinfo(fabric->info);
    unpacker_close(&fabric->unpacker);
    pool_destroy(&fabric->operations);
    free(fabric);
}

static int open_domain(struct fabric *fabric)
{
    TRY(fi_fabric, fabric->info->fabric_attr, &fabric->handle, NULL);
    int status = fi_domain(fabric->handle, fabric->info, &fabric->domain, NULL);
    if (status == 0) return SINEW_OK;
    const char *advice = status == -FI_ENOSYS ? fabric->quirks.refusal_advice : NULL;
    if (status == -FI_EINVAL && fabric->info->domain_attr->tclass != FI_TC_UNSPEC)
        advice = "It may not have the class in SINEW_TRAFFIC_CLASS";
    return fail(SINEW_ERR_TRANSPORT, "libfabric cannot open %s: %s%s%s",
                fabric->info->domain_attr->name, fi_strerror(-status), advice ? ". " : "",
                advice ? advice : "");
}

static int open_connected(struct fabric *fabric, const struct transport_params *params,
                          struct fi_info *devices)
{
    /* Each connection has its own send queue, so slow peers must not use up a common limit. */
    fabric->slots[SENDING] = SIZE_MAX;
    fabric->slots[RECEIVING] = QUEUE_MAX;
    int result = connections_open(fabric, devices);
    size_t buffers = max_size(CONNECTED_BUFFERS_MIN, (size_t)params->job_size);
    return result == SINEW_OK ? receive_open(fabric, min_size(buffers, CONNECTED_BUFFERS_MAX))
                              : result;
}

/* Large enough for all that can be posted, since some providers do not guard against overrun. */
static int open_completions(struct fabric *fabric)
{
    struct fi_cq_attr attributes = {.size = fabric->slots[SENDING] + fabric->slots[RECEIVING],
                                    .format = FI_CQ_FORMAT_MSG,
                                    .wait_obj = FI_WAIT_FD};
    if (!fabric->quirks.cannot_sleep &&
        fi_cq_open(fabric->domain, &attributes, &fabric->completions, NULL) == 0) {
        if (fi_control(&fabric->completions->fid, FI_GETWAIT, &fabric->transport.descriptor) != 0)
            fabric->transport.descriptor = -1;
        return SINEW_OK;
    }
    attributes.wait_obj = FI_WAIT_NONE;
    TRY(fi_cq_open, fabric->domain, &attributes, &fabric->completions, NULL);
    return SINEW_OK;
}

static int open_unconnected(struct fabric *fabric, const struct transport_params *params)
{
    struct fi_info *info = fabric->info;
    fabric->slots[SENDING] = min_size(info->tx_attr->size, QUEUE_MAX);
    fabric->slots[RECEIVING] = min_size(info->rx_attr->size, QUEUE_MAX);
    int result = open_completions(fabric);
    if (result != SINEW_OK) return result;
    /* Some builds of opx have only maps, and refuse to be left the choice. */
    enum fi_av_type kind = info->domain_attr->av_type;
    struct fi_av_attr peers = {.type = kind == FI_AV_UNSPEC ? FI_AV_TABLE : kind,
                               .count = params->job_size};
    TRY(fi_av_open, fabric->domain, &peers, &fabric->peers, NULL);
    TRY(fi_endpoint, fabric->domain, info, &fabric->endpoint, NULL);
    TRY(fi_ep_bind, fabric->endpoint, &fabric->peers->fid, 0);
    TRY(fi_ep_bind, fabric->endpoint, &fabric->completions->fid, FI_TRANSMIT | FI_RECV);
    if (fabric->quirks.aborts_without_events) {
        TRY(fi_eq_open, fabric->handle, &(struct fi_eq_attr){0}, &fabric->events, NULL);
        TRY(fi_ep_bind, fabric->endpoint, &fabric->events->fid, 0);
        fabric->ops.attend = progress_discard_events;
    }
    TRY(fi_enable, fabric->endpoint);
    fabric->transport.address_bytes = sizeof fabric->transport.address;
    TRY(fi_getname, &fabric->endpoint->fid, fabric->transport.address,
        &fabric->transport.address_bytes);

    size_t buffers = min_size(UNCONNECTED_BUFFERS, fabric->slots[RECEIVING] / 2);
    fabric->slots[RECEIVING] -= buffers;
    return receive_open(fabric, buffers);
}

static int describe_abilities(struct fabric *fabric)
{
    const struct fi_info *info = fabric->info;
    struct transport *transport = &fabric->transport;
    struct transport_ops *ops = &fabric->ops;
    size_t largest = info->ep_attr->max_msg_size;
    if (largest < FRAME_OVERHEAD + TRANSPORT_PAYLOAD_MIN)
        return fail(SINEW_ERR_UNSUPPORTED, "libfabric's provider %s carries only %zu bytes at once",
                    fabric->quirks.provider, largest);
    transport->max_payload = min_size(fabric->quirks.max_payload, largest - FRAME_OVERHEAD) /
                             FRAME_ALIGNMENT * FRAME_ALIGNMENT;
    transport->max_transfer = min_size(largest, 1024 * MIB);
    transport->needs_local_region = fabric_has_mr_mode(fabric, FI_MR_LOCAL);
    transport->batches = true;
    transport->device = device_name(info);

    if (fabric->quirks.connected) ops->attend = progress_attend_connections;
    if (direct_is_possible(info)) {
        ops->receive_direct = direct_receive;
        ops->send_direct = direct_send;
        ops->cancel_receive = direct_cancel;
    }
    if (info->caps & FI_RMA || transport->needs_local_region) {
        ops->register_region = region_register;
        ops->deregister_region = region_deregister;
    }
    if (info->caps & FI_RMA) {
        ops->put = onesided_put;
        ops->get = onesided_get;
        ops->flush = onesided_flush;
    }
    if (info->caps & FI_RMA && info->caps & FI_ATOMIC) {
        ops->atomic = onesided_atomic;
        ops->has_atomic = onesided_has_atomic;
    }
    return SINEW_OK;
}

static int start(struct fabric *fabric, const struct transport_params *params)
{
    uint64_t random[2];
    if (getentropy(random, sizeof random) != 0)
        return fail(SINEW_ERR_SYSTEM, "cannot get random numbers: %m");
    fabric->identity = random[0];
    fabric->next_stream = (uint32_t)random[0];
    fabric->next_key = random[1];

    struct fi_info *devices = NULL;
    int result = devices_find(&fabric->quirks, params->settings, &devices);
    if (result == SINEW_OK)
        result = devices_choose(&fabric->quirks, params, devices, &fabric->info);
    if (result == SINEW_OK) result = describe_abilities(fabric);
    if (result == SINEW_OK) result = open_domain(fabric);
    if (result == SINEW_OK)
        result = fabric->quirks.connected ? open_connected(fabric, params, devices)
                                          : open_unconnected(fabric, params);
    fi_freeinfo(devices);
    if (fabric->transport.descriptor >= 0) fabric->ops.arm = progress_arm;
    return result;
}

static int open_fabric(const struct transport_params *params, struct transport **transport)
{
    struct fabric *fabric = malloc(sizeof *fabric);
    if (!fabric) return fail_memory("a transport");
    *fabric =
        (struct fabric){.transport = {.ops = &fabric->ops, .descriptor = -1, .defers_sends = true},
                        .ops = {.close = close_fabric,
                                .connect = connect_link,
                                .disconnect = disconnect_link,
                                .send = send_packet,
                                .progress = progress_poll},
                        .up = params->up,
                        .owner = params->owner,
                        .secret = params->secret};
    snprintf(fabric->name, sizeof fabric->name, "%s", params->name);
    fabric->quirks = quirks_of(fabric->name);
    fabric->unpacker = (struct unpacker){params->up, params->owner, params->secret,
                                         .arrives_in_order = fabric->quirks.connected};
    struct list *lists[] = {&fabric->links,  &fabric->batching,     &fabric->ended,
                            &fabric->frames, &fabric->spare_frames, &fabric->unposted_frames};
    for (size_t i = 0; i < COUNT_OF(lists); i++) list_init(lists[i]);
    pool_init(&fabric->operations, sizeof(struct operation));

    environment_enter(params->secret, params->job_size);
    int result = start(fabric, params);
    environment_leave();
    if (result == SINEW_OK)
        *transport = &fabric->transport;
    else
        close_fabric(&fabric->transport);
    return result;
}

EXPORTED const struct provider sinew_provider = {.open = open_fabric, .list = devices_list};
