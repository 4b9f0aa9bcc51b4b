/* Ranks that finalize early, late, or never. */
#include "fail/lives.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

ON_LIVES(ends_a_wildcard_once_all_others_have_finalized, 0)
{
    if (rank == 4) EXPECT_OK(sinew_send(world, 2, 0, NULL, 0, NULL));
    if (rank != 2) return;
    sinew_request *own = NULL;
    EXPECT_OK(sinew_recv(world, SINEW_ANY_RANK, 1, NULL, 0, NULL, &own));
    EXPECT_OK(sinew_recv(world, SINEW_ANY_RANK, 0, NULL, 0, NULL, NULL));
    EXPECT_ERROR(sinew_recv(world, SINEW_ANY_RANK, 0, NULL, 0, NULL, NULL), SINEW_ERR_PEER,
                 "every other rank");
    EXPECT_EQUAL(sinew_probe(world, SINEW_ANY_RANK, 0, NULL, SINEW_FOREVER), SINEW_ERR_PEER);
    EXPECT_OK(sinew_send(world, rank, 1, NULL, 0, NULL));
    EXPECT_OK(sinew_wait(&own, SINEW_FOREVER));
}

ON_LIVES(names_a_rank_that_finalized_to_those_that_never_talked_to_it, 0)
{
    if (rank == 3) return;
    sinew_inbox inbox = {0};
    int to = (rank + 2) % ranks;
    EXPECT_ERROR(
        sinew_exchange_sparse(world, 1, &to, &to, &(size_t){sizeof to}, NULL, &inbox, NULL),
        SINEW_ERR_PEER, "rank 3 has called sinew_finalize");
    sinew_inbox_free(&inbox);
}

/* The launcher here never learns of the death, so its barrier would wait for ever. */
ON_LIVES(finalizes_although_a_rank_dies_meanwhile, 1 << 1)
{
    if (rank != 1) return;
    EXPECT_EQUAL(sinew_recv(world, SINEW_ANY_RANK, 0, NULL, 0, NULL, NULL), SINEW_ERR_PEER);
    raise(SIGKILL);
}

/* Had rank 5 been free to go, it would count as lost. */
ON_LIVES(keeps_survivors_until_all_have_finalized, 1 << 0)
{
    if (rank == 0) raise(SIGKILL);
    EXPECT_EQUAL(sinew_recv(world, SINEW_ANY_RANK, 0, NULL, 0, NULL, NULL), SINEW_ERR_PEER);
    if (rank != 2) return;
    usleep(50000);
    EXPECT_ERROR(sinew_recv(world, 5, 0, NULL, 0, NULL, NULL), SINEW_ERR_PEER,
                 "rank 5 has called sinew_finalize");
}

static int finalize_again_and_again(void)
{
    uint64_t seed = 1;
    for (int round = 0; round < (job_uses_network() ? 6 : 60); round++) {
        sinew_comm *comm = world_open(NULL);
        EXPECT_OK(sinew_barrier(comm, NULL));
        useconds_t delay = random_below(&seed, 3000);
        if (rank == round % ranks) usleep(delay);
        EXPECT_OK(sinew_finalize(comm));
    }
    return 0;
}

ON_RANKS(finalizes_whichever_rank_is_late)
{
    EXPECT_OK(live(finalize_again_and_again));
}
