/* A process's one session with its launcher. boot.c makes one call at a time, and none after a
 * failure. */
#pragma once

#include <stddef.h>

#define LAUNCHER_SIZE_DIFFERS                                                                      \
    "rank %d's start-up data has another size: do all ranks run the same version of Sinew?"

struct launcher {
    int (*connect)(int *rank, int *size);
    /* `round` is new on each call and the same on all ranks: it keeps the keys apart. `all` may be
     * NULL. */
    int (*allgather)(unsigned round, const void *mine, void *all, size_t bytes);
    int (*barrier)(void (*meanwhile)(void *user), void *user);
    /* Tells the launcher that this process is ending well. */
    void (*finish)(void);
};

/* PMI-1. The PMIx client is a module, whose struct launcher is called sinew_launcher. */
extern const struct launcher pmi_launcher;
