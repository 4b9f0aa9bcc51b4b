/* This process's shared segment, and mappings of its peers'. */
#pragma once

#include "transport/shm/state.h"

/* Reserves address space only: segment_share() backs it piece by piece. */
int segment_create(struct shm *shm, size_t bytes);
void segment_destroy(struct shm *shm);
int segment_share(struct transport *transport, size_t bytes, size_t *offset);

int segment_map(int memory, size_t bytes, char **segment);
