/* Where this task is in its job. It comes from the environment alone, because the launcher's one
 * session is the command's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct place {
    bool collects; /* for its host */
    /* The hosts share out `total` tasks. This one has `weight` of them, the lowest being `index`.
     */
    long index, weight, total;
    uint64_t job;         /* the same on all its hosts, or 0 if nothing tells */
    char first_host[256]; /* empty unless known; then each host counts as one task */
};

struct place place_find(void);
