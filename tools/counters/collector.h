/* The process that counts for a host. Being one of its own, it cannot take the job down with it. */
#pragma once

#include "counters/place.h"

#include <sys/types.h>

/* The bytes on its line to the supervisor. */
enum {
    SAYS_READY = 'r', /* from the collector: the first reading is taken */
    SAYS_ENDED = 'e', /* the command has ended */
    SAYS_HURRY = 'h', /* it failed or the job is being stopped, so other hosts may never end */
};

enum { HURRY_SECONDS = 3 };

void collect(const struct place *place, pid_t command, int line);
