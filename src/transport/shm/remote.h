/* Reading a peer's private memory, where the kernel allows it. */
#pragma once

#include "transport/shm/state.h"

bool remote_read(struct link *link, void *to, uint64_t from, size_t bytes);
