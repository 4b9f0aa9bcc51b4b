#include "util/addresses.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <string.h>

enum { V4_AT = 12 };

enum nearness { LOOPBACK, OWN, NEIGHBOUR, ROUTED };

static bool is_ip(const struct sockaddr *socket)
{
    return socket && (socket->sa_family == AF_INET || socket->sa_family == AF_INET6);
}

bool address_is_usable(const struct sockaddr *socket)
{
    if (!is_ip(socket)) return false;
    struct ip_address address = address_from_socket(socket);
    return !IN6_IS_ADDR_LINKLOCAL(&address.host);
}

struct ip_address address_from_socket(const struct sockaddr *socket)
{
    const struct sockaddr_in6 *v6 = (const void *)socket;
    const struct sockaddr_in *v4 = (const void *)socket;
    if (socket->sa_family == AF_INET6) return (struct ip_address){v6->sin6_addr, v6->sin6_port};
    struct ip_address address = {.host.s6_addr = {[V4_AT - 2] = 0xff, 0xff}, .port = v4->sin_port};
    memcpy(&address.host.s6_addr[V4_AT], &v4->sin_addr, sizeof v4->sin_addr);
    return address;
}

size_t address_to_socket(const struct ip_address *address, union socket_address *socket)
{
    if (!IN6_IS_ADDR_V4MAPPED(&address->host)) {
        socket->v6 = (struct sockaddr_in6){AF_INET6, address->port, .sin6_addr = address->host};
        return sizeof socket->v6;
    }
    socket->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = address->port};
    memcpy(&socket->v4.sin_addr, &address->host.s6_addr[V4_AT], sizeof socket->v4.sin_addr);
    return sizeof socket->v4;
}

const char *address_to_text(const struct ip_address *address, char text[INET6_ADDRSTRLEN])
{
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(&address->host);
    return inet_ntop(is_v4 ? AF_INET : AF_INET6, &address->host.s6_addr[is_v4 ? V4_AT : 0], text,
                     INET6_ADDRSTRLEN);
}

static bool is_in_subnet(const struct in6_addr *host, const struct ifaddrs *interface)
{
    struct in6_addr own = address_from_socket(interface->ifa_addr).host;
    struct in6_addr mask = address_from_socket(interface->ifa_netmask).host;
    if (IN6_IS_ADDR_V4MAPPED(&own)) memset(&mask, 0xff, V4_AT);
    for (size_t i = 0; i < sizeof own; i++)
        if ((host->s6_addr[i] ^ own.s6_addr[i]) & mask.s6_addr[i]) return false;
    return true;
}

static enum nearness nearness_of(const struct in6_addr *host, const struct ifaddrs *interface)
{
    enum nearness nearness = ROUTED;
    for (; interface; interface = interface->ifa_next) {
        if (!is_ip(interface->ifa_addr) || !interface->ifa_netmask) continue;
        struct in6_addr own = address_from_socket(interface->ifa_addr).host;
        if (IN6_ARE_ADDR_EQUAL(host, &own))
            return interface->ifa_flags & IFF_LOOPBACK ? LOOPBACK : OWN;
        if (interface->ifa_flags & IFF_RUNNING && is_in_subnet(host, interface))
            nearness = NEIGHBOUR;
    }
    bool is_loopback = IN6_IS_ADDR_LOOPBACK(host) ||
                       (IN6_IS_ADDR_V4MAPPED(host) && host->s6_addr[V4_AT] == IN_LOOPBACKNET);
    return is_loopback ? LOOPBACK : nearness;
}

size_t addresses_rank(const struct address_list *peer, const struct ifaddrs *interfaces,
                      struct ip_address ranked[ADDRESSES_MAX])
{
    enum nearness nearness[ADDRESSES_MAX];
    size_t count = 0;
    bool elsewhere = false;
    for (; count < ADDRESSES_MAX && peer->entries[count].port; count++) {
        nearness[count] = nearness_of(&peer->entries[count].host, interfaces);
        elsewhere |= nearness[count] >= NEIGHBOUR;
    }
    /* If the peer is on another host, an address that this one has too, as docker0's often is,
     * would only lead back here. If it is on this host, one address is as good as all. */
    size_t taken = 0;
    size_t wanted = elsewhere ? count : 1;
    for (enum nearness next = elsewhere ? NEIGHBOUR : LOOPBACK; next <= ROUTED; next++)
        for (size_t i = 0; i < count && taken < wanted; i++)
            if (nearness[i] == next) ranked[taken++] = peer->entries[i];
    return taken;
}
