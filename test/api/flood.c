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

/* `sender` posts `count` empty messages, and rank 0 takes the first and the last before the rest.
 */
static void receive_the_last_early(sinew_comm *comm, int sender, int count)
{
    sinew_request **sends = allocate(count * sizeof(sinew_request *));
    for (int i = 0; rank == sender && i < count; i++)
        EXPECT_OK(sinew_send(comm, 0, i, NULL, 0, &sends[i]));
    EXPECT_OK(sinew_barrier(comm, NULL));
    if (rank == 0) {
        sinew_probe(comm, sender, count, NULL, 20); /* long enough to refuse it more credit */
        EXPECT_OK(sinew_recv(comm, sender, 0, NULL, 0, NULL, NULL));
        EXPECT_OK(sinew_probe(comm, sender, count - 1, NULL, SINEW_FOREVER));
    }
    for (int i = 1; rank == 0 && i < count; i++)
        EXPECT_OK(sinew_recv(comm, sender, i, NULL, 0, NULL, NULL));
    EXPECT_OK(sinew_wait_all(sends, count, NULL, SINEW_FOREVER));
    free(sends);
}

ON_RANKS(tells_a_refused_sender_of_any_room)
{
    /* The smallest window holds 14 messages. */
    sinew_comm *comm = world_open("receive_budget=1");
    receive_the_last_early(comm, 1, 15);
    EXPECT_OK(sinew_finalize(comm));
}

ON_RANKS(lends_the_budget_to_one_sender_after_another)
{
    enum { BEYOND_THE_BUDGET = 4000, MOST_OF_IT = 1800, BEYOND_A_SHARE = 650 };
    sinew_comm *comm = world_open("receive_budget=1M");
    static sinew_request *sends[BEYOND_THE_BUDGET];
    for (int i = 0; rank == 1 && i < BEYOND_THE_BUDGET; i++)
        EXPECT_OK(sinew_send(comm, 0, i, NULL, 0, &sends[i]));
    EXPECT_OK(sinew_barrier(comm, NULL));
    if (rank == 0) EXPECT_OK(sinew_probe(comm, 1, MOST_OF_IT, NULL, SINEW_FOREVER));
    for (int i = 0; rank == 0 && i < BEYOND_THE_BUDGET; i++)
        EXPECT_OK(sinew_recv(comm, 1, i, NULL, 0, NULL, NULL));
    EXPECT_OK(sinew_wait_all(sends, BEYOND_THE_BUDGET, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_barrier(comm, NULL));
    receive_the_last_early(comm, 2, BEYOND_A_SHARE);
    EXPECT_OK(sinew_finalize(comm));
}
