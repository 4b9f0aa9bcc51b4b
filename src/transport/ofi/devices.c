#include "transport/ofi/devices.h"

#include "topo/nic.h"
#include "transport/ofi/fabric.h"
#include "util/addresses.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEVICES_MAX = 64 };

/* What to ask for beside plain messages, from the most to the least. */
static const uint64_t wishes[] = {FI_TAGGED | FI_RMA | FI_ATOMIC, FI_TAGGED | FI_RMA, FI_TAGGED, 0};

/* No ordering is asked for: frames carry their own, which leaves a fabric free to route them. */
static struct fi_info *make_hints(const struct quirks *quirks)
{
    struct fi_info *hints = fi_allocinfo();
    if (!hints) return NULL;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV;
    hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION;
    hints->ep_attr->type = quirks->connected ? FI_EP_MSG : FI_EP_RDM;
    hints->ep_attr->rx_ctx_cnt = quirks->connected ? FI_SHARED_CONTEXT : 0;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->fabric_attr->prov_name = strdup(quirks->provider);
    hints->fabric_attr->name = quirks->fabric ? strdup(quirks->fabric) : NULL;
    if (hints->fabric_attr->prov_name && (hints->fabric_attr->name || !quirks->fabric))
        return hints;
    fi_freeinfo(hints);
    return NULL;
}

static int query(const struct quirks *quirks, struct fi_info **found)
{
    uint32_t built = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);
    uint32_t version = built < fi_version() ? built : fi_version();
    struct fi_info *hints = make_hints(quirks);
    if (!hints) return fail_memory("libfabric's hints");
    int status = -FI_ENODATA;
    for (size_t i = 0; i < COUNT_OF(wishes) && status == -FI_ENODATA; i++) {
        /* Over TCP, one-sided operations are software anyway. libfabric's drop the connection at a
         * stale key, and may go on using memory after it is deregistered. */
        if (quirks->connected && wishes[i] & FI_RMA) continue;
        hints->caps = FI_MSG | wishes[i];
        status = fi_getinfo(version, NULL, NULL, 0, hints, found);
    }
    fi_freeinfo(hints);
    if (status != -FI_ENODATA) return checked("fi_getinfo", status);
    return fail(SINEW_ERR_UNSUPPORTED, "libfabric %u.%u has no provider %s with a usable device",
                FI_MAJOR(fi_version()), FI_MINOR(fi_version()), quirks->provider);
}

/* A domain's name may have a suffix, as in rdmap0s6-rdm. */
const char *device_name(const struct fi_info *info)
{
    bool named = info->nic && info->nic->device_attr && info->nic->device_attr->name;
    return named ? info->nic->device_attr->name : info->domain_attr->name;
}

static bool is_allowed(const struct quirks *quirks, const char *names, const struct fi_info *info)
{
    if (quirks->connected && !address_is_usable(info->src_addr)) return false;
    return !*names || settings_list_has(names, device_name(info)) ||
           settings_list_has(names, info->domain_attr->name);
}

int devices_find(const struct quirks *quirks, const struct settings *settings,
                 struct fi_info **devices)
{
    int result = query(quirks, devices);
    if (result != SINEW_OK) return result;
    for (struct fi_info **place = devices, *info; (info = *place);) {
        if (is_allowed(quirks, settings->devices, info)) {
            place = &info->next;
            continue;
        }
        *place = info->next;
        info->next = NULL;
        fi_freeinfo(info);
    }
    if (*devices) return SINEW_OK;
    return fail(SINEW_ERR_UNSUPPORTED,
                "SINEW_DEVICES=%.100s leaves libfabric's provider %s no usable device",
                settings->devices, quirks->provider);
}

static bool is_first_of_device(const struct fi_info *devices, const struct fi_info *info)
{
    while (strcmp(device_name(devices), device_name(info)) != 0) devices = devices->next;
    return devices == info;
}

static const char *pci_address_of(const struct fi_info *info, char *text, size_t capacity)
{
    const struct fi_bus_attr *bus = info->nic ? info->nic->bus_attr : NULL;
    if (!bus || bus->bus_type != FI_BUS_PCI) return NULL;
    const struct fi_pci_attr *pci = &bus->attr.pci;
    snprintf(text, capacity, "%04x:%02x:%02x.%x", pci->domain_id, pci->bus_id, pci->device_id,
             pci->function_id);
    return text;
}

static struct fi_info *nearest_device(struct fi_info *devices, int host_rank)
{
    struct nic nics[DEVICES_MAX] = {{.device = devices}};
    char pci[DEVICES_MAX][sizeof "0000:00:00.00"];
    size_t count = 0;
    for (struct fi_info *info = devices; info && count < DEVICES_MAX; info = info->next) {
        if (!is_first_of_device(devices, info)) continue;
        nics[count] = (struct nic){device_name(info), pci_address_of(info, pci[count], sizeof *pci),
                                   .device = info};
        count++;
    }
    if (count > 1) nics_sort(nics, count, host_rank);
    return nics->device;
}

static int parse_traffic_class(const char *text, uint32_t *class)
{
    static const struct {
        const char *name;
        uint32_t value;
    } classes[] = {
        {"best_effort", FI_TC_BEST_EFFORT}, {"low_latency", FI_TC_LOW_LATENCY},
        {"bulk_data", FI_TC_BULK_DATA},     {"dedicated_access", FI_TC_DEDICATED_ACCESS},
        {"scavenger", FI_TC_SCAVENGER},     {"network_ctrl", FI_TC_NETWORK_CTRL},
    };
    enum { DSCP_MAX = 63 };
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (strcmp(text, classes[i].name) != 0) continue;
        *class = classes[i].value;
        return SINEW_OK;
    }
    char *end = NULL;
    unsigned long dscp = strtoul(text, &end, 10);
    if (*end || dscp > DSCP_MAX)
        return fail(SINEW_ERR_SETTING,
                    "SINEW_TRAFFIC_CLASS cannot be \"%.100s\": libfabric takes a DSCP value from 0 "
                    "to %d, best_effort, low_latency, bulk_data, dedicated_access, scavenger or "
                    "network_ctrl",
                    text, DSCP_MAX);
    *class = fi_tc_dscp_set((uint8_t)dscp);
    return SINEW_OK;
}

int devices_choose(const struct quirks *quirks, const struct transport_params *params,
                   struct fi_info *devices, struct fi_info **chosen)
{
    const char *class_name = params->settings->traffic_class;
    uint32_t class = FI_TC_UNSPEC;
    int result = *class_name ? parse_traffic_class(class_name, &class) : SINEW_OK;
    if (result != SINEW_OK) return result;
    *chosen = fi_dupinfo(quirks->shares_out_devices ? nearest_device(devices, params->host_rank)
                                                    : devices);
    if (!*chosen) return fail_memory("a device's description");
    /* All that the TCP provider makes of a class is to delay small messages of bulk_data. */
    if (*class_name && !quirks->connected)
        (*chosen)->domain_attr->tclass = (*chosen)->tx_attr->tclass = class;
    return SINEW_OK;
}

void devices_list(const char *name, const struct settings *settings, transport_visitor *visit,
                  void *user)
{
    struct quirks quirks = quirks_of(name);
    struct fi_info *devices = NULL;
    environment_enter(0, 0);
    int result = devices_find(&quirks, settings, &devices);
    environment_leave();
    if (result != SINEW_OK)
        visit(&(sinew_transport_info){.name = name, .problem = sinew_last_error()}, user);
    for (const struct fi_info *info = devices; info; info = info->next)
        if (is_first_of_device(devices, info))
            visit(&(sinew_transport_info){.name = name, .device = device_name(info)}, user);
    fi_freeinfo(devices);
}
