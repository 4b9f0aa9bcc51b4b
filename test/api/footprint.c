/* Shared memory does not grow with the data. */
#include "support/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* This rank's part of the shared pages that it has mapped. Over all ranks, each counts once. */
static uint64_t shared_bytes(void)
{
    FILE *totals = fopen("/proc/self/smaps_rollup", "r");
    EXPECT(totals);
    static const char name[] = "Pss_Shmem:";
    char line[256];
    do EXPECT(fgets(line, sizeof line, totals));
    while (strncmp(line, name, strlen(name)) != 0);
    fclose(totals);
    return strtoul(line + strlen(name), NULL, 10) * KIB;
}

ON_RANKS(keeps_shared_memory_under_eight_mib_a_rank)
{
    const size_t most = 320 * KIB;
    char *send = pattern_new(most, rank), *recv = allocate(most * ranks);
    size_t *bytes = allocate(ranks * sizeof *bytes), *offsets = allocate(ranks * sizeof *offsets);
    for (size_t each = most / 4096; each <= most; each *= 8) {
        for (int r = 0; r < ranks; r++) bytes[r] = each;
        EXPECT_OK(sinew_alltoallv(world, send, bytes, offsets, recv, bytes, NULL, NULL));
        for (int r = 0; r < ranks; r++) EXPECT_PATTERN(recv + r * each, each, r);
    }
    for (int step = 1; step < ranks; step++) {
        sinew_request *receive = NULL;
        int from = (rank + ranks - step) % ranks;
        EXPECT_OK(sinew_recv(world, from, 0, recv, most, NULL, &receive));
        EXPECT_OK(sinew_send(world, (rank + step) % ranks, 0, send, most, NULL));
        EXPECT_OK(sinew_wait(&receive, SINEW_FOREVER));
        EXPECT_PATTERN(recv, most, from);
    }
    EXPECT_OK(sinew_barrier(world, NULL));
    uint64_t total = shared_bytes();
    EXPECT_OK(sinew_allreduce(world, SINEW_IN_PLACE, &total, 1, SINEW_UINT64, SINEW_SUM, NULL));
    EXPECT_THAT(total > 0 && total / ranks < 8 * MIB, "each rank has %zu KiB", total / ranks / KIB);
    free(send);
    free(recv);
    free(bytes);
    free(offsets);
}
