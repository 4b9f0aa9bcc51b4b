#include "transport/verbs/cm.h"

#include "util/error.h"

#include <ifaddrs.h>
#include <net/if.h>

/* The address inside the chosen GID, if that is RoCE v2's; else any of the port's. */
static bool suits(const struct port *port, const struct ifaddrs *entry)
{
    if (!entry->ifa_addr || entry->ifa_flags & IFF_LOOPBACK) return false;
    bool any = port->address.roce_version != 2;
    const uint8_t *gid = port->address.gid;
    if (entry->ifa_addr->sa_family == AF_INET)
        return any || memcmp(&((struct sockaddr_in *)entry->ifa_addr)->sin_addr, gid + 12, 4) == 0;
    const struct in6_addr *address = &((struct sockaddr_in6 *)entry->ifa_addr)->sin6_addr;
    return entry->ifa_addr->sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(address) &&
           (any || memcmp(address, gid, sizeof *address) == 0);
}

static bool is_on_port(const struct rdma_cm_id *id, const struct port *port)
{
    return id->verbs && strcmp(id->verbs->device->name, port->context->device->name) == 0 &&
           id->port_num == port->number;
}

int cm_bind(const struct port *port, struct rdma_event_channel *channel, enum rdma_port_space space,
            struct rdma_cm_id **bound)
{
    struct ifaddrs *entries = NULL;
    if (getifaddrs(&entries) != 0) return fail(SINEW_ERR_SYSTEM, "cannot list IP addresses: %m");
    *bound = NULL;
    for (const struct ifaddrs *entry = entries; entry && !*bound; entry = entry->ifa_next) {
        struct rdma_cm_id *id = NULL;
        if (!suits(port, entry) || rdma_create_id(channel, &id, NULL, space) != 0) continue;
        if (rdma_bind_addr(id, entry->ifa_addr) == 0 && is_on_port(id, port))
            *bound = id;
        else
            rdma_destroy_id(id);
    }
    freeifaddrs(entries);
    if (*bound) return SINEW_OK;
    return fail(SINEW_ERR_UNSUPPORTED,
                "librdmacm needs an IP address on %s, and the kernel module rdma_ucm", port->name);
}
