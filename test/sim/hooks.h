/* Included ahead of each of the library's sources, when they are compiled for the simulator. */
#pragma once

/* Their own declarations have to come before the macros. */
#include "sim/job.h"
#include "sim/memory.h"
#include "util/copy.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <time.h>

static inline int sim_clock(struct timespec *now)
{
    int64_t time = (int64_t)job_time();
    *now = (struct timespec){time / 1000000000, time % 1000000000};
    return 0;
}

#define clock_gettime(clock, now) sim_clock(now)

/* No rank sleeps on a descriptor, and thousands would exceed the usual limit. */
#define eventfd(value, flags) INT_MAX

#define get_nprocs() job_processors()

#undef memcpy
#undef memmove
#define memcpy(...) sim_copy(__VA_ARGS__)
#define memmove(...) sim_copy(__VA_ARGS__)
#define copy_bytes(...) sim_copy(__VA_ARGS__)
#define handoff_copy(handoff, ...) ((void)(handoff), sim_copy(__VA_ARGS__))

#define malloc(...) sim_allocated(malloc(__VA_ARGS__))
#define calloc(...) sim_allocated(calloc(__VA_ARGS__))
#define aligned_alloc(...) sim_allocated(aligned_alloc(__VA_ARGS__))
#define realloc(memory, bytes) sim_reallocate(memory, 1, bytes)
#define reallocarray(...) sim_reallocate(__VA_ARGS__)
#define free(memory) sim_free(memory)
#define munmap(...) sim_unmap(__VA_ARGS__)

/* The value comes first: working it out may let other ranks run. */
#undef atomic_load_explicit
#undef atomic_store_explicit
#define atomic_load_explicit(word, order) (*(__typeof__(word))sim_load(word))
#define atomic_store_explicit(word, value, order)                                                  \
    ({                                                                                             \
        __auto_type stored_value = (value);                                                        \
        (void)(*(__typeof__(word))sim_store(word) = stored_value);                                 \
    })
