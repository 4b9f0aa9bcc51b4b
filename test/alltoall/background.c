/* The progress thread. */
#include "alltoall/forms.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Looks at the buffer without a call to the library. The harness reports it if this never ends. */
static void watch(const char *block, size_t bytes, uint64_t seed)
{
    char *wanted = pattern_new(bytes, seed);
    while (memcmp(block, wanted, bytes) != 0) usleep(200);
    free(wanted);
}

static void finish_unattended(const char *settings)
{
    enum { COUNT = 3 };
    static const size_t sizes[COUNT] = {MIB, SMALL, MEDIUM};
    struct trial trials[COUNT];
    sinew_request *requests[COUNT];
    world = world_open(settings);
    /* The second time, the thread has gone back to sleep. */
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < COUNT; i++) {
            trials[i] = trial_new(RANDOM, sizes[i], APART);
            EXPECT_OK(trial_post(&trials[i], &requests[i]));
        }
        for (const struct trial *trial = trials; trial < trials + COUNT; trial++)
            for (int r = 0; r < ranks; r++)
                watch(trial->recv.data + trial->recv.offsets[r], trial->recv.bytes[r],
                      block_seed(trial->seed, r, rank));
        EXPECT_OK(sinew_wait_all(requests, COUNT, NULL, SINEW_FOREVER));
        for (int i = 0; i < COUNT; i++) trial_finish(&trials[i], true);
        usleep(5000);
    }
    EXPECT_OK(sinew_finalize(world));
    world = NULL;
}

ON_RANKS(finishes_while_the_caller_makes_no_calls)
{
    finish_unattended(NULL);
    finish_unattended("alltoallv=async");
}

ON_RANKS(advances_messages_and_other_collectives_too)
{
    sinew_comm *comm = world_open(NULL);
    uint64_t seed = fresh_seed();
    char *sent = pattern_new(MIB, seed + rank), *got = allocate(MIB), *all = allocate(ranks * MIB);
    sinew_request *requests[2];
    EXPECT_OK(sinew_recv(comm, previous, 0, got, MIB, NULL, &requests[0]));
    EXPECT_OK(sinew_send(comm, next, 0, sent, MIB, &requests[1]));
    watch(got, MIB, seed + previous);
    EXPECT_OK(sinew_wait_all(requests, 2, NULL, SINEW_FOREVER));

    EXPECT_OK(sinew_allgather(comm, sent, all, MIB, &requests[0]));
    for (int r = 0; r < ranks; r++) watch(all + r * MIB, MIB, seed + r);
    EXPECT_OK(sinew_wait(&requests[0], SINEW_FOREVER));
    EXPECT_OK(sinew_finalize(comm));
    free(sent), free(got), free(all);
}
