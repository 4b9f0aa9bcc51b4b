#include "support/holdings.h"

#include "support/ranks.h"

#include <malloc.h>
#include <stdio.h>
#include <string.h>

/* libc keeps the stacks and arenas of ended threads, and a few freed blocks of each size. */
enum { CACHED_MAPPINGS = 64, CACHED_HEAP = 96 * 1024 };

int count_mappings(const char *text)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    EXPECT(maps);
    int count = 0;
    for (char line[4096]; fgets(line, sizeof line, maps);) count += strstr(line, text) != NULL;
    fclose(maps);
    return count;
}

struct holdings holdings_now(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (struct holdings){.descriptors = open_descriptors(),
                             .threads = (int)(memory_in_use("Threads") / KIB),
                             .shared_mappings = count_mappings("s 0"),
                             .mappings = count_mappings(""),
                             .heap = heap.uordblks + heap.hblkhd};
}

void holdings_expect(struct holdings before)
{
    int64_t deadline = clock_now() + testing_patience(5 * SECOND);
    struct holdings now = holdings_now();
    while ((now.threads > before.threads || now.descriptors > before.descriptors) &&
           clock_now() < deadline) {
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        now = holdings_now();
    }
    EXPECT_THAT(now.descriptors <= before.descriptors && now.threads <= before.threads &&
                    now.shared_mappings <= before.shared_mappings,
                "%d descriptors, %d threads and %d shared mappings have leaked",
                now.descriptors - before.descriptors, now.threads - before.threads,
                now.shared_mappings - before.shared_mappings);
    if (!before.heap) return;
    EXPECT_THAT(now.mappings <= before.mappings + CACHED_MAPPINGS, "%d mappings have leaked",
                now.mappings - before.mappings);
    EXPECT_THAT(now.heap <= before.heap + CACHED_HEAP, "%zu bytes have leaked",
                now.heap - before.heap);
}
