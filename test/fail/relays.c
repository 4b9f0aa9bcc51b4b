/* A failure that reaches a rank through another, ahead of the news of its cause. */
#include "core/comm.h"
#include "support/ranks.h"

static struct {
    struct peer *peer;
    struct header header;
    char payload[BREACH_TEXT_MAX];
    size_t bytes;
} delayed;

static void delay(struct peer *peer, const struct header *header, const void *payload, size_t bytes)
{
    delayed.peer = peer;
    delayed.header = *header;
    memcpy(delayed.payload, payload, delayed.bytes = bytes);
}

/* Rank 0 is the courier of rank 1, and rank 2 has a host of its own. */
ON_RANKS(names_the_cause_that_a_courier_failed_from)
{
    sinew_comm *comm = world_open("progress_thread=no");
    packet_handler **handler = &comm->context->handlers[PACKET_BREACH], *heed = *handler;
    char send[3] = {0}, recv[3];
    sinew_request *request = NULL;
    EXPECT_OK(sinew_alltoall(comm, send, recv, 1, NULL));
    if (rank == 1) *handler = delay;
    if (rank < 2) EXPECT_OK(sinew_alltoall(comm, send, recv, 1, &request));
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 2) EXPECT_OK(sinew_comm_abort(comm, "its disk is full"));
    if (rank == 1) {
        do EXPECT_EQUAL(sinew_wait(&request, 50), SINEW_ERR_TIMEOUT);
        while (!delayed.peer);
        *handler = heed;
        heed(delayed.peer, &delayed.header, delayed.payload, delayed.bytes);
    }
    if (rank < 2)
        EXPECT_ERROR(sinew_wait(&request, SINEW_FOREVER), SINEW_ERR_ABORTED,
                     "rank 2 aborted the communicator: its disk is full");
    EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_finalize(comm));
}
