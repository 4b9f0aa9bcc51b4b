/* The IP addresses at which a process listens, and the order in which a peer should try them. */
#pragma once

#include "util/compiler.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

enum { ADDRESSES_MAX = 24 };

struct ip_address {
    struct in6_addr host; /* IPv4 in its mapped form */
    in_port_t port;       /* in network order; 0 ends a list */
};

/* Where one process listens. */
struct address_list {
    uint64_t identity;
    struct ip_address entries[ADDRESSES_MAX];
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* False for link-local IPv6, which means nothing without the peer's own interface number. */
bool address_is_usable(const struct sockaddr *socket);

struct ip_address address_from_socket(const struct sockaddr *socket);

/* Returns the length of `socket`. */
size_t address_to_socket(const struct ip_address *address, union socket_address *socket);

const char *address_to_text(const struct ip_address *address, char text[INET6_ADDRSTRLEN]);

/* Gives those of `peer`'s addresses that may lead to it from a host with these `interfaces`, the
 * likeliest first, and returns how many. */
size_t addresses_rank(const struct address_list *peer, const struct ifaddrs *interfaces,
                      struct ip_address ranked[ADDRESSES_MAX]);
