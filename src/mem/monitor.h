/* Learns from userfaultfd which memory has been unmapped, moved or discarded.
 *
 * A mapping can have only one watcher, so the process has one monitor, with a thread that logs the
 * events. Each cache reads the log through a watch of its own. */
#pragma once

#include "mem/ranges.h"

struct watch {
    uint64_t generation; /* of the monitor that it joined, or 0 */
    uint64_t events_read;
    struct range watched; /* the last mappings of each sort, to spare most reads of /proc */
    struct range refused;
    unsigned refusals;
};

/* False where the kernel cannot report every change, or refuses to. */
bool watch_open(struct watch *watch);
void watch_close(struct watch *watch);

/* Whether every change made so far is in the log. Costs a system call. */
bool watch_is_current(const struct watch *watch);

/* Gives the next range whose pages have changed, or false at the end of the log. */
bool watch_next(struct watch *watch, struct range *changed);

/* Has changes to these pages logged from now on. False for memory that can change unreported. */
bool watch_add(struct watch *watch, struct range pages);
