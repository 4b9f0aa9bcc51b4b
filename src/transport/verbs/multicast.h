/* Multicast groups, on the datagram queue pair that rc and ud have anyway. */
#pragma once

#include "transport/verbs/endpoint.h"

#define MULTICAST_OPS .join = multicast_join, .leave = multicast_leave, .multicast = multicast_send

int multicast_join(struct transport *transport, uint64_t name, struct multicast_listener *listener,
                   struct multicast_group **joined);
void multicast_leave(struct multicast_group *group);
void multicast_send(struct multicast_group *group, const struct header *header, const void *payload,
                    size_t bytes);

/* Takes a multicast or a greeting, after its GRH. */
void receive_datagram(struct endpoint *endpoint, const struct ibv_wc *arrival, const char *data);
