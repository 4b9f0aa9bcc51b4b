/* GIDs, partitions, service levels and traffic classes: the other half of port.h. */
#include "transport/verbs/port.h"

#include "util/error.h"

#include <ctype.h>
#include <endian.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FULL_MEMBER = 0x8000,
    PARTITION_BITS = 0x7fff,
    SERVICE_LEVEL_MAX = 15,
    SUBNET_PREFIX_BYTES = 8,
    AUTOMATIC = -1,
    INVALID = -2,
};

/* Decimal, or hexadecimal after 0x. */
static long parse_number(const char *text, long most)
{
    if (!*text) return AUTOMATIC;
    char *rest = NULL;
    long number = strtol(text, &rest, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    return isdigit((unsigned char)*text) && !*rest && number <= most ? number : INVALID;
}

struct choices {
    char text[200];
};

static void add_choice(struct choices *choices, const char *format, unsigned value)
{
    size_t used = strlen(choices->text);
    char item[16];
    snprintf(item, sizeof item, format, value);
    snprintf(choices->text + used, sizeof choices->text - used, "%s%s", used ? ", " : "", item);
}

static bool is_ethernet(const struct port *port)
{
    return port->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
}

static int roce_version_of(const struct ibv_gid_entry *entry)
{
    if (entry->gid_type == IBV_GID_TYPE_IB) return 0;
    return entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 : 1;
}

/* Version 2 crosses routers, and so do IPv4 and global IPv6 addresses. */
static int gid_merit(const struct ibv_gid_entry *entry)
{
    struct in6_addr address;
    memcpy(&address, entry->gid.raw, sizeof address);
    if (!roce_version_of(entry)) return 1;
    int reach = IN6_IS_ADDR_V4MAPPED(&address) ? 2 : !IN6_IS_ADDR_LINKLOCAL(&address);
    return 3 * roce_version_of(entry) + reach;
}

static bool is_named(const struct port *port, const struct ibv_gid_entry *entry, const char *list)
{
    char interface[IF_NAMESIZE];
    return !*list || settings_list_has(list, port->name) ||
           settings_list_has(list, port->context->device->name) ||
           (entry->ndev_ifindex && if_indextoname(entry->ndev_ifindex, interface) &&
            settings_list_has(list, interface));
}

static int refuse_gids(const struct port *port, const struct settings *settings, int named,
                       const struct choices *choices)
{
    if (!named && *settings->devices)
        return fail(SINEW_ERR_UNSUPPORTED, "%s is left out by SINEW_DEVICES", port->name);
    if (!named) return fail(SINEW_ERR_UNSUPPORTED, "%s has no address", port->name);
    if (*choices->text)
        return fail(SINEW_ERR_SETTING,
                    "SINEW_GID_INDEX cannot be \"%.50s\": the choices on %s are %s",
                    settings->gid_index, port->name, choices->text);
    return fail(SINEW_ERR_SETTING, "SINEW_ROCE_VERSION cannot be %d: %s has only version %d",
                settings->roce_version, port->name, 3 - settings->roce_version);
}

static int choose_gid(struct port *port, const struct settings *settings)
{
    /* A route has eight bits for the index. */
    int count = (int)min_size(port->attributes.gid_tbl_len, UINT8_MAX + 1), named = 0, best = 0;
    long wanted = parse_number(settings->gid_index, UINT8_MAX);
    struct choices choices = {""};
    for (int index = 0; index < count; index++) {
        struct ibv_gid_entry entry;
        if (ibv_query_gid_ex(port->context, port->number, index, &entry, 0) != 0 ||
            !is_named(port, &entry, settings->devices))
            continue;
        named++;
        int version = roce_version_of(&entry);
        if (version && settings->roce_version && version != settings->roce_version) continue;
        add_choice(&choices, "%u", index);
        if ((wanted != AUTOMATIC && wanted != index) || gid_merit(&entry) <= best) continue;
        best = gid_merit(&entry);
        port->gid_index = (uint8_t)index;
        port->address.roce_version = (uint8_t)version;
        memcpy(port->address.gid, entry.gid.raw, sizeof port->address.gid);
    }
    return best ? SINEW_OK : refuse_gids(port, settings, named, &choices);
}

/* Two limited members cannot talk to each other, so only full membership will do. */
static int choose_partition(struct port *port, const char *setting)
{
    long wanted = parse_number(setting, UINT16_MAX);
    struct choices choices = {""};
    for (uint16_t index = 0; index < port->attributes.pkey_tbl_len; index++) {
        __be16 entry = 0;
        ibv_query_pkey(port->context, port->number, index, &entry);
        unsigned key = be16toh(entry);
        if (!(key & FULL_MEMBER) || !(key & PARTITION_BITS)) continue;
        port->pkey_index = index;
        if (wanted == AUTOMATIC || (wanted | FULL_MEMBER) == key) return SINEW_OK;
        add_choice(&choices, "%#x", key);
    }
    if (!*choices.text)
        return fail(SINEW_ERR_UNSUPPORTED, "%s is a full member of no partition", port->name);
    return fail(SINEW_ERR_SETTING,
                "SINEW_PARTITION_KEY cannot be \"%.50s\": the choices on %s are %s", setting,
                port->name, choices.text);
}

static int choose_classes(struct port *port, const struct settings *settings)
{
    long traffic_class = parse_number(settings->traffic_class, UINT8_MAX);
    if (traffic_class == INVALID)
        return fail(SINEW_ERR_SETTING,
                    "SINEW_TRAFFIC_CLASS cannot be \"%.50s\": %s takes a number from 0 to 255",
                    settings->traffic_class, port->name);
    if (settings->service_level > SERVICE_LEVEL_MAX)
        return fail(SINEW_ERR_SETTING, "SINEW_SERVICE_LEVEL cannot be %d: the choices are 0 to %d",
                    settings->service_level, SERVICE_LEVEL_MAX);
    port->traffic_class = traffic_class == AUTOMATIC ? 0 : (uint8_t)traffic_class;
    port->service_level = (uint8_t)settings->service_level;
    return SINEW_OK;
}

int port_configure(struct port *port, const struct settings *settings)
{
    if (settings->roce_version > 2)
        return fail(SINEW_ERR_SETTING, "SINEW_ROCE_VERSION cannot be %d: the choices are 1 and 2",
                    settings->roce_version);
    size_t reads = min_size(port->device.max_qp_rd_atom, port->device.max_qp_init_rd_atom);
    port->address = (struct port_address){
        .lid = port->attributes.lid,
        .mtu = port->attributes.active_mtu,
        .reads = (uint8_t)min_size(reads, 16),
        .needs_grh = is_ethernet(port) || port->attributes.flags & IBV_QPF_GRH_REQUIRED};
    int result = choose_gid(port, settings);
    if (result == SINEW_OK && !port_is_iwarp(port))
        result = choose_partition(port, settings->partition_key);
    return result == SINEW_OK ? choose_classes(port, settings) : result;
}

int port_check_remote(const struct port *port, const struct port_address *remote)
{
    static const char *const networks[] = {"InfiniBand or iWARP", "RoCE v1", "RoCE v2"};
    if (remote->roce_version >= COUNT_OF(networks) || remote->mtu < IBV_MTU_256)
        return fail(SINEW_ERR_TRANSPORT, "the peer's address is malformed");
    if (remote->roce_version == port->address.roce_version) return SINEW_OK;
    return fail(SINEW_ERR_TRANSPORT,
                "%s uses %s and the peer %s: set SINEW_DEVICES or SINEW_ROCE_VERSION", port->name,
                networks[port->address.roce_version], networks[remote->roce_version]);
}

struct ibv_ah_attr port_route(const struct port *port, const struct port_address *remote)
{
    struct ibv_ah_attr route = {
        .grh = {.sgid_index = port->gid_index,
                .hop_limit = HOP_LIMIT,
                .traffic_class = port->traffic_class},
        .dlid = remote->lid,
        .sl = port->service_level,
        .is_global = port->address.needs_grh || remote->needs_grh ||
                     memcmp(port->address.gid, remote->gid, SUBNET_PREFIX_BYTES) != 0,
        .port_num = port->number};
    memcpy(route.grh.dgid.raw, remote->gid, sizeof remote->gid);
    return route;
}
