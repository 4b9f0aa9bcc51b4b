/* The ports of this machine's RDMA devices: which to use, and how to address packets on them. */
#pragma once

#include "transport/transport.h"

#include <infiniband/verbs.h>

enum { RAILS_MAX = 4, HOP_LIMIT = 255 };

/* What a peer needs to reach a port. */
struct port_address {
    uint8_t gid[16];
    uint16_t lid;
    uint8_t mtu;          /* an enum ibv_mtu */
    uint8_t reads;        /* how many it takes or makes at once on one queue pair */
    uint8_t roce_version; /* 0 on InfiniBand and iWARP */
    uint8_t needs_grh;
    uint8_t unused[2];
};

struct port {
    struct ibv_context *context;
    struct ibv_device_attr device;
    struct ibv_port_attr attributes;
    struct port_address address;
    char name[IBV_SYSFS_NAME_MAX + 4]; /* such as mlx5_0:1 */
    uint8_t number;
    uint8_t gid_index;
    uint8_t service_level;
    uint8_t traffic_class;
    uint16_t pkey_index;
};

/* Says why a transport cannot use the port, or gives NULL. */
typedef const char *port_objection(const struct port *port);

/* Opens the best ports that the settings allow, nearest first. Returns how many, or an error. */
int ports_open(const struct transport_params *params, port_objection *objection,
               struct port ports[RAILS_MAX]);
void ports_close(struct port *ports, int count);

void ports_list(const char *name, const struct settings *settings, port_objection *objection,
                transport_visitor *visit, void *user);

/* Applies the settings to a port whose device, attributes and name are known. Fails with
 * SINEW_ERR_UNSUPPORTED if SINEW_DEVICES names neither the port nor an interface on it. */
int port_configure(struct port *port, const struct settings *settings);

/* Fails if the two are on different kinds of network. */
int port_check_remote(const struct port *port, const struct port_address *remote);

struct ibv_ah_attr port_route(const struct port *port, const struct port_address *remote);

static inline bool port_is_iwarp(const struct port *port)
{
    return port->context->device->transport_type == IBV_TRANSPORT_IWARP;
}

static inline enum ibv_mtu port_path_mtu(const struct port *port, const struct port_address *remote)
{
    return remote->mtu < port->address.mtu ? remote->mtu : port->address.mtu;
}

static inline size_t mtu_bytes(enum ibv_mtu mtu)
{
    return (size_t)128 << mtu;
}
