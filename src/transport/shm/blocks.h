/* Blocks of any size, which lie in the segment's file beyond the part that peers map whole. */
#pragma once

#include "transport/shm/state.h"

int blocks_allocate(struct transport *transport, size_t bytes, uint64_t *place, void **data);
void blocks_free(struct transport *transport, uint64_t place, size_t bytes);
int blocks_map(struct link *link, uint64_t place, size_t bytes, void **data);
