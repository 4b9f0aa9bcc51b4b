/* The entry point, and what fi_getinfo finds. */
#include "ofi/strict/strict.h"

#include <rdma/providers/fi_prov.h>
#include <stdio.h>

#define MODIFIERS                                                                                  \
    (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_LOCAL_COMM |   \
     FI_REMOTE_COMM)

void violation(const char *rule)
{
    fprintf(stderr, "strict %s: %s\n", contract.name, rule);
    abort();
}

/* The descriptions of the adapters are never freed, so a copy can be the original. */
static int close_nic(struct fid *fid)
{
    (void)fid;
    return 0;
}

static int copy_nic(struct fid *fid, int command, void *copy)
{
    if (command != FI_DUP) return -FI_ENOSYS;
    *(struct fid_nic **)copy = container_of(fid, struct fid_nic, fid);
    return 0;
}

static struct fid_nic *nic_of(size_t device)
{
    static struct fi_ops ops = {sizeof ops, .close = close_nic, .control = copy_nic};
    static struct {
        struct fid_nic nic;
        struct fi_device_attr device;
        struct fi_bus_attr bus;
    } nics[COUNT_OF(contract.devices)];
    nics[device].device.name = (char *)contract.devices[device];
    nics[device].bus = (struct fi_bus_attr){
        FI_BUS_PCI, .attr.pci = {.domain_id = 0x7e57, .bus_id = (uint8_t)device}};
    nics[device].nic = (struct fid_nic){.fid = {FI_CLASS_NIC, .ops = &ops},
                                        .device_attr = &nics[device].device,
                                        .bus_attr = &nics[device].bus};
    return &nics[device].nic;
}

int device_index(const struct fi_info *info)
{
    for (size_t i = 0; i < COUNT_OF(contract.devices) && contract.devices[i]; i++)
        if (strstr(info->domain_attr->name, contract.devices[i])) return (int)i;
    return -FI_ENODEV;
}

static bool suits(const struct offer *offer, const struct fi_info *hints)
{
    if (!hints) return true;
    const char *fabric = hints->fabric_attr->name;
    return (!fabric || strcmp(fabric, offer->fabric) == 0) &&
           (hints->ep_attr->type == FI_EP_RDM || hints->ep_attr->type == FI_EP_UNSPEC) &&
           !(hints->caps & ~(offer->caps | MODIFIERS)) && !(offer->mode & ~hints->mode) &&
           !(offer->mr_mode & ~hints->domain_attr->mr_mode) &&
           hints->domain_attr->data_progress != FI_PROGRESS_AUTO &&
           /* None of the three orders a send after a write. */
           !(hints->tx_attr->msg_order & ~(uint64_t)FI_ORDER_SAS);
}

static struct fi_info *describe(const struct offer *offer, size_t device,
                                const struct fi_info *hints)
{
    struct fi_info *info = fi_allocinfo();
    if (!info || asprintf(&info->domain_attr->name, "%s%s", contract.devices[device],
                          contract.domain_suffix) < 0)
        violation("a test needs more memory");
    info->caps = (hints && hints->caps ? hints->caps : offer->caps) | MODIFIERS;
    info->mode = offer->mode;
    info->nic = nic_of(device);
    *info->tx_attr = (struct fi_tx_attr){.caps = info->caps,
                                         .msg_order = hints ? hints->tx_attr->msg_order : 0,
                                         .size = SEND_QUEUE,
                                         .iov_limit = offer->iov_limit,
                                         .rma_iov_limit = 1};
    *info->rx_attr = (struct fi_rx_attr){.caps = info->caps, .size = RECEIVE_QUEUE, .iov_limit = 1};
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->max_msg_size = offer->max_message;
    info->ep_attr->mem_tag_format = UINT64_C(0xaaaaaaaaaaaaaaaa) >> (64 - contract.tag_bits);
    info->domain_attr->threading = FI_THREAD_DOMAIN;
    info->domain_attr->control_progress = info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    info->domain_attr->av_type = contract.has_only_maps ? MAP_OF_ADDRESSES : FI_AV_TABLE;
    info->domain_attr->mr_mode =
        offer->mr_mode | (hints ? offer->optional_mr_mode & hints->domain_attr->mr_mode : 0);
    info->domain_attr->mr_key_size = sizeof(uint64_t);
    info->fabric_attr->name = strdup(offer->fabric);
    return info;
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **list)
{
    (void)version, (void)node, (void)service, (void)flags;
    struct fi_info **end = list;
    *end = NULL;
    for (size_t o = 0; o < COUNT_OF(contract.offers) && contract.offers[o].fabric; o++)
        for (size_t d = 0; d < COUNT_OF(contract.devices) && contract.devices[d]; d++)
            if (suits(&contract.offers[o], hints)) {
                *end = describe(&contract.offers[o], d, hints);
                end = &(*end)->next;
            }
    return *list ? 0 : -FI_ENODATA;
}

EXPORTED struct fi_provider *fi_prov_ini(void);

/* Of two providers with one name, libfabric takes the higher version. */
struct fi_provider *fi_prov_ini(void)
{
    static struct fi_provider provider = {.version = FI_VERSION(9999, 0),
                                          .fi_version = FI_VERSION(99, 0),
                                          .getinfo = get_info,
                                          .fabric = open_fabric};
    provider.name = contract.name;
    return &provider;
}
