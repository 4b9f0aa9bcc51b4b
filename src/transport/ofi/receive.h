/* Keeps buffers posted, and delivers the packets that arrive in them, in order. */
#pragma once

#include "transport/ofi/fabric.h"

int receive_open(struct fabric *fabric, size_t buffer_count);
void receive_close(struct fabric *fabric);

/* Posts the buffers that libfabric turned away before. */
void receive_replenish(struct fabric *fabric);
