/* The limit on file sizes, which holds for a memfd too. Passing it raises a signal. */
#pragma once

#include "util/error.h"

#include <sys/resource.h>

static inline int file_size_check(size_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur) return SINEW_OK;
    return fail(SINEW_ERR_MEMORY, "shared memory counts as a file of %zu bytes: raise ulimit -f",
                bytes);
}
