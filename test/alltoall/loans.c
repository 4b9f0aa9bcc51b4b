/* Blocks in memory from sinew_alloc(), which their readers take where they lie. */
#include "support/ranks.h"

#include <stdlib.h>
#include <sys/resource.h>

#define BLOCK (300 * KIB)
#define ALLOCATION (8 * MIB)

static void exchange_twice(char *send)
{
    char *recv = allocate(ranks * BLOCK);
    for (int round = 0; round < 2; round++) {
        for (int to = 0; to < ranks; to++)
            pattern_fill(send + to * BLOCK, BLOCK, round + 2 * (rank * ranks + to));
        EXPECT_OK(sinew_alltoall(world, send, recv, BLOCK, NULL));
        for (int from = 0; from < ranks; from++)
            EXPECT_PATTERN(recv + from * BLOCK, BLOCK, round + 2 * (from * ranks + rank));
    }
    free(recv);
}

/* The last rank sends ordinary memory, so that its lanes lend in one direction only. */
ON_RANKS(maps_the_blocks_that_it_is_lent)
{
    void *send = NULL;
    bool lends = rank + 1 < ranks;
    EXPECT_OK(sinew_alloc(world, ALLOCATION, &send));
    char *ordinary = allocate(ranks * BLOCK);
    size_t before = memory_in_use("VmSize");
    exchange_twice(lends ? send : ordinary);
    EXPECT(memory_in_use("VmSize") - before >= (ranks - 1 - lends) * ALLOCATION);
    free(ordinary);
    EXPECT_OK(sinew_free(world, send));
}

ON_RANKS(stages_the_blocks_that_their_reader_cannot_map)
{
    void *send = NULL;
    struct rlimit usual;
    EXPECT_OK(sinew_alloc(world, 8 * ALLOCATION, &send));
    EXPECT_OK(getrlimit(RLIMIT_AS, &usual));
    struct rlimit tight = {memory_in_use("VmSize") + 4 * ALLOCATION, usual.rlim_max};
    if (rank == 1) EXPECT_OK(setrlimit(RLIMIT_AS, &tight));
    exchange_twice(send);
    EXPECT_OK(setrlimit(RLIMIT_AS, &usual));
    EXPECT_OK(sinew_free(world, send));
}
