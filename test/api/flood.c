/* Rank 1 sends rank 0 far more than its budget, while rank 2 has something urgent. */
#include "support/ranks.h"

#include <malloc.h>
#include <stdlib.h>

enum { COUNT = 25000, BYTES = 4000 };

static char data[BYTES];

static void receive_flood(sinew_comm *comm, size_t memory_before)
{
    EXPECT_EQUAL(sinew_probe(comm, 1, COUNT, &(sinew_status){0}, 200), SINEW_ERR_TIMEOUT);
    size_t memory = memory_in_use("RssAnon");
    EXPECT_THAT(memory < memory_before + 24 * MIB, "the receiver grew by %zu MiB",
                (memory - memory_before) / MIB);
    EXPECT_OK(sinew_send(comm, 2, 0, NULL, 0, NULL));
    EXPECT_OK(sinew_recv(comm, 2, 0, data, BYTES, NULL, NULL));
    EXPECT_OK(sinew_send(comm, 1, 0, NULL, 0, NULL));
}

ON_RANKS(bounds_the_receivers_memory)
{
    static sinew_request *sends[COUNT];
    sinew_comm *comm = world_open("receive_budget=2M");
    EXPECT_OK(sinew_barrier(comm, NULL));
    pattern_fill(data, BYTES, 1);
    malloc_trim(0);
    size_t memory_before = memory_in_use("RssAnon");
    for (int i = 0; rank == 1 && i < COUNT; i++)
        EXPECT_OK(sinew_send(comm, 0, i, data, BYTES, &sends[i]));
    EXPECT_OK(sinew_barrier(comm, NULL));

    if (rank == 0) receive_flood(comm, memory_before);
    if (rank == 1 || rank == 2) EXPECT_OK(sinew_recv(comm, 0, 0, NULL, 0, NULL, NULL));
    if (rank == 2) EXPECT_OK(sinew_send(comm, 0, 0, data, BYTES, NULL));
    char *block = pattern_new(MIB, rank);
    EXPECT_OK(sinew_bcast(comm, block, MIB, 1, NULL));
    EXPECT_PATTERN(block, MIB, 1);

    for (int i = 0; rank == 0 && i < COUNT; i++) {
        sinew_status status;
        EXPECT_OK(sinew_recv(comm, 1, SINEW_ANY_TAG, block, BYTES, &status, NULL));
        EXPECT_EQUAL(status.tag, i);
        EXPECT_PATTERN(block, BYTES, 1);
    }
    EXPECT_OK(sinew_wait_all(sends, COUNT, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_finalize(comm));
    free(block);
}
