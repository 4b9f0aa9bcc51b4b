/* A counter of a NIC or of the kernel, and how much it has risen. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct counter {
    char *device;
    char *name;
    char *path; /* NULL for a perf event, which has */
    int descriptor;
    unsigned bits; /* at which it wraps; 0 if that is 32 or 64 */
    unsigned unit; /* what a step of 1 stands for */

    unsigned readings; /* that succeeded */
    unsigned resets;
    uint64_t latest;
    uint64_t change;
};

/* A device's counters are next to each other. */
struct counters {
    struct counter *at;
    size_t count;
};

/* Takes over the counter's texts. */
void counters_add(struct counters *counters, struct counter counter);

void counters_read(struct counters *counters);

/* Reads the start of a small file, and returns whether there was any. */
bool read_small_file(const char *path, char *text, size_t room);
