/* Monotonic time, in nanoseconds. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* Rounded up, as a timeout for poll() and its like. */
static inline int milliseconds_until(int64_t deadline)
{
    int64_t left = deadline - clock_now();
    if (left <= 0) return 0;
    return left / MILLISECOND < INT_MAX ? (int)(left / MILLISECOND) + 1 : INT_MAX;
}
