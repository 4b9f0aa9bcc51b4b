/* Who is in the job, and a slow way for its ranks to talk before they have a fast one. */
#pragma once

#include "util/settings.h"

#include <stddef.h>

enum { BOOT_BYTES_MAX = 1024 }; /* from each rank, where `all` may be NULL */

/* One context's membership of the job. All ranks make the same calls in the same order. */
struct boot {
    int rank;
    int size;
    bool is_connection;  /* between a service and a client: only `leave` is left */
    bool barrier_blocks; /* it never calls `meanwhile` */
    /* Fills `all` with every rank's `bytes`, in rank order. A rank that has no memory for them
     * passes NULL, so that the others are not left waiting. */
    int (*allgather)(struct boot *boot, const void *mine, void *all, size_t bytes);
    /* Calls `meanwhile`, which may take a millisecond, until all ranks have arrived. */
    int (*barrier)(struct boot *boot, void (*meanwhile)(void *user), void *user);
    void (*leave)(struct boot *boot);
};

/* Finds the launcher from the environment. Without one, the job is this process alone. */
int boot_join(const struct settings *settings, struct boot **boot);
