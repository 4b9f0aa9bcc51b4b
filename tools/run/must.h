/* For what sinew-run cannot go on without. Whichever of its two processes exits, the other ends
 * the job. */
#pragma once

#include "common/status.h"

#include <err.h>

static inline int must(int result, const char *action)
{
    if (result < 0) err(EXIT_LAUNCHER, "cannot %s", action);
    return result;
}

static inline void *must_have(void *memory)
{
    if (!memory) errx(EXIT_LAUNCHER, "out of memory");
    return memory;
}
