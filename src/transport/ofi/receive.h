/* Keeps buffers posted, and has the frames that arrive in them unpacked. */
#pragma once

#include "transport/ofi/fabric.h"

int receive_open(struct fabric *fabric, size_t buffer_count);

/* Posts the buffers that libfabric turned away before. */
void receive_replenish(struct fabric *fabric);
