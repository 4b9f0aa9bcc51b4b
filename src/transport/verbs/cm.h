/* Finds a port through librdmacm, which knows it only by its IP addresses. */
#pragma once

#include "transport/verbs/port.h"

#include <rdma/rdma_cma.h>

/* Gives an id that is bound to an address of the port. With a NULL `channel`, calls on it block. */
int cm_bind(const struct port *port, struct rdma_event_channel *channel, enum rdma_port_space space,
            struct rdma_cm_id **bound);
