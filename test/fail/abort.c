#include "fail/lives.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define EXPECT_ABORTED(call)                                                                       \
    EXPECT_ERROR(call, SINEW_ERR_ABORTED, "rank 1 aborted the communicator: 100%% wrong")

static sinew_comm *new_copy(sinew_comm *comm)
{
    sinew_comm *copy = NULL;
    EXPECT_OK(sinew_comm_dup(comm, &copy));
    return copy;
}

ON_RANKS(fails_pending_and_later_operations_everywhere)
{
    sinew_comm *comm = new_copy(world);
    char *data = allocate(2 * MIB);
    sinew_request *requests[5] = {0};
    EXPECT_OK(sinew_barrier(comm, NULL));
    EXPECT_OK(sinew_send(comm, next, 1, NULL, 0, NULL));
    EXPECT_OK(sinew_probe(comm, previous, 1, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_send(comm, next, 2, data, MIB, &requests[0]));
    EXPECT_OK(sinew_recv(comm, previous, 3, NULL, 0, NULL, &requests[1]));
    EXPECT_OK(sinew_recv(comm, SINEW_ANY_RANK, 3, NULL, 0, NULL, &requests[2]));
    if (rank != 1) {
        EXPECT_OK(sinew_alltoall(comm, data, data + MIB, 100000, &requests[3]));
        EXPECT_OK(sinew_barrier(comm, &requests[4]));
    }
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 1) EXPECT_OK(sinew_comm_abort(comm, "100% wrong"));
    for (int i = 0; i < (rank == 1 ? 3 : 5); i++)
        EXPECT_ABORTED(sinew_wait(&requests[i], SINEW_FOREVER));

    EXPECT_ABORTED(sinew_recv(comm, previous, 1, NULL, 0, NULL, NULL));
    EXPECT_ABORTED(sinew_probe(comm, SINEW_ANY_RANK, SINEW_ANY_TAG, NULL, SINEW_FOREVER));
    EXPECT_ABORTED(sinew_send(comm, next, 1, NULL, 0, NULL));
    EXPECT_ABORTED(sinew_send(comm, rank, 1, NULL, 0, NULL));
    EXPECT_ABORTED(sinew_send_active(comm, next, 1, NULL, 0, NULL, 0, NULL));
    EXPECT_ABORTED(sinew_progress(comm, SINEW_FOREVER));
    EXPECT_ABORTED(sinew_barrier(comm, NULL));
    EXPECT_OK(sinew_comm_abort(comm, "again"));
    EXPECT_ABORTED(sinew_bcast(comm, data, 1, 0, NULL));

    sinew_comm *fresh = NULL;
    EXPECT_OK(sinew_comm_shrink(comm, &fresh));
    EXPECT_EQUAL(sinew_size(fresh), ranks);
    EXPECT_EQUAL(sinew_rank(fresh), rank);
    EXPECT_OK(sinew_barrier(fresh, NULL));
    EXPECT_OK(sinew_comm_free(fresh));
    EXPECT_OK(sinew_comm_free(comm));
    free(data);
}

/* The messages that it drops had used up all the credit. */
ON_RANKS(frees_the_budget_for_other_communicators)
{
    enum { COUNT = 200 };
    sinew_comm *small = world_open("receive_budget=1");
    sinew_comm *comm = new_copy(small);
    sinew_request *sends[COUNT];
    for (int i = 0; i < COUNT; i++) EXPECT_OK(sinew_send(comm, next, 1, NULL, 0, &sends[i]));
    EXPECT_OK(sinew_barrier(small, NULL));
    if (rank == 1) EXPECT_OK(sinew_comm_abort(comm, "100% wrong"));
    EXPECT_ABORTED(sinew_wait_all(sends, COUNT, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_send(small, next, 1, NULL, 0, &sends[0]));
    EXPECT_OK(sinew_recv(small, previous, 1, NULL, 0, NULL, NULL));
    EXPECT_OK(sinew_wait(&sends[0], SINEW_FOREVER));
    EXPECT_OK(sinew_finalize(small));
}

/* Pieces always go in packets. Rank 0 must never get what rank 1 writes there afterwards. */
ON_RANKS(frees_a_sender_whose_receiver_is_away)
{
    sinew_comm *threadless = world_open("progress_thread=no");
    sinew_comm *comm = new_copy(threadless);
    pid_t sleeper = prepare_absence(0);
    char *data = pattern_new(MIB, rank);
    sinew_request *request = NULL;
    if (rank == 0) EXPECT_OK(sinew_recv(comm, 1, 1, data, MIB, NULL, &request));
    EXPECT_OK(sinew_barrier(comm, NULL));
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 0) stay_away();
    if (rank == 1) {
        struct iovec pieces[] = {{data, KIB}, {data + 2 * KIB, 500 * KIB}};
        EXPECT_OK(sinew_sendv(comm, 0, 1, pieces, 2, &request));
        EXPECT_OK(sinew_comm_abort(comm, "100% wrong"));
    }
    if (rank < 2) EXPECT_ABORTED(sinew_wait(&request, SINEW_FOREVER));
    if (rank == 1) call_back(sleeper);
    EXPECT_PATTERN(data, MIB, rank);
    EXPECT_OK(sinew_barrier(threadless, NULL));
    EXPECT_OK(sinew_finalize(threadless));
    free(data);
}

/* Rank 1 lends its block, and has left the all-to-all by the time that rank 0 comes to copy it. */
ON_RANKS(takes_back_a_block_that_was_lent)
{
    if (job_uses_network()) return;
    enum { BYTES = 64 * KIB };
    sinew_comm *threadless = world_open("progress_thread=no"), *pair = NULL;
    EXPECT_OK(sinew_comm_split(threadless, rank / 2, 0, &pair));
    pid_t sleeper = prepare_absence(0);
    char *send = NULL, *recv = allocate(2L * BYTES);
    sinew_request *request = NULL;
    EXPECT_OK(sinew_alloc(pair, 2L * BYTES, (void **)&send));
    pattern_fill(send, BYTES, rank);
    EXPECT_OK(sinew_alltoall(pair, send, recv, BYTES, NULL));
    if (rank == 0) EXPECT_OK(sinew_alltoall(pair, send, recv, BYTES, &request));
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 0) stay_away();
    if (rank == 1) {
        EXPECT_OK(sinew_alltoall(pair, send, recv, BYTES, &request));
        EXPECT_OK(sinew_comm_abort(pair, "100% wrong"));
        EXPECT_ABORTED(sinew_wait(&request, SINEW_FOREVER));
        memset(send, 0, BYTES);
        call_back(sleeper);
    }
    if (rank == 0) EXPECT_ABORTED(sinew_wait(&request, SINEW_FOREVER));
    EXPECT_OK(sinew_barrier(threadless, NULL));
    EXPECT_OK(sinew_finalize(threadless));
    free(recv);
}

enum { WINDOW_BYTES = 256 * KIB, WINDOW_START = 5000 };
static atomic_int rounds_in_window;

/* What it gets must be what it put, until it is refused. */
static void *use_window_of_rank_1(void *window)
{
    char *sent = pattern_new(WINDOW_BYTES, 0), *got = allocate(WINDOW_BYTES);
    int result = SINEW_OK;
    for (; result == SINEW_OK; rounds_in_window++) {
        result = sinew_put(window, 1, 0, sent, WINDOW_BYTES, NULL);
        if (result == SINEW_OK) result = sinew_flush(window, 1, NULL);
        if (result == SINEW_OK) result = sinew_get(window, 1, 0, got, WINDOW_BYTES, NULL);
        if (result == SINEW_OK) EXPECT_PATTERN(got, WINDOW_BYTES, 0);
    }
    EXPECT_ERROR(result, SINEW_ERR_ACCESS, "rank 1 has revoked the grant or freed the window");
    free(sent);
    free(got);
    return NULL;
}

/* Another window on the same block goes on working. */
ON_RANKS(takes_back_a_window_that_a_neighbour_is_using)
{
    if (job_uses_network()) return;
    sinew_comm *comm = new_copy(world);
    sinew_window *window = NULL, *other = NULL;
    char *block = NULL;
    pthread_t thread = 0;
    EXPECT_OK(sinew_alloc(comm, WINDOW_START + WINDOW_BYTES, (void **)&block));
    EXPECT_OK(sinew_window_create(comm, block + WINDOW_START, WINDOW_BYTES, &window));
    EXPECT_OK(sinew_window_create(world, block, WINDOW_START, &other));
    if (rank == 0) EXPECT_OK(pthread_create(&thread, NULL, use_window_of_rank_1, window));
    while (rank == 0 && !rounds_in_window) sched_yield();
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 1) {
        EXPECT_OK(sinew_comm_abort(comm, "100% wrong"));
        EXPECT_ABORTED(sinew_window_free(window));
        pattern_fill(block + WINDOW_START, WINDOW_BYTES, 1);
    }
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 0) {
        EXPECT_OK(pthread_join(thread, NULL));
        EXPECT_OK(sinew_put(other, 1, WINDOW_START - 1, "x", 1, NULL));
    }
    EXPECT_OK(sinew_window_free(other));
    if (rank == 1) EXPECT_PATTERN(block + WINDOW_START, WINDOW_BYTES, 1);
    if (rank == 1) EXPECT_EQUAL(block[WINDOW_START - 1], 'x');
    if (rank != 1) EXPECT_ABORTED(sinew_window_free(window));
    EXPECT_OK(sinew_free(comm, block));
    EXPECT_OK(sinew_comm_free(comm));
}

/* One stream is half sent, one has no receive, and one listens in vain. */
ON_RANKS(ends_streams)
{
    sinew_comm *comm = new_copy(world);
    sinew_stream *streams[4];
    sinew_request *requests[3];
    sinew_span span;
    for (int i = 0; i < 4; i++)
        EXPECT_OK(sinew_stream_create(comm, SINEW_UINT8, 64 * KIB, &streams[i]));
    EXPECT_OK(sinew_send_stream(comm, next, 0, streams[0], MIB, &requests[0]));
    EXPECT_OK(sinew_send_stream(comm, next, 1, streams[1], MIB, &requests[1]));
    EXPECT_OK(sinew_recv_stream(comm, previous, 0, streams[2], NULL, &requests[2]));
    EXPECT_OK(sinew_stream_listen(comm, previous, 2, streams[3]));
    EXPECT_OK(sinew_stream_reserve(streams[0], 1, &span, SINEW_FOREVER));
    EXPECT_OK(sinew_stream_commit(streams[0], 1));
    EXPECT_OK(sinew_stream_peek(streams[2], 1, &span, SINEW_FOREVER));
    EXPECT_OK(sinew_stream_release(streams[2], 1));
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 1) EXPECT_OK(sinew_comm_abort(comm, "100% wrong"));
    for (int i = 0; i < 3; i++) EXPECT_ABORTED(sinew_wait(&requests[i], SINEW_FOREVER));
    EXPECT_ABORTED(sinew_stream_peek(streams[3], 1, &span, SINEW_FOREVER));
    EXPECT_ABORTED(sinew_stream_put(comm, next, 2, NULL, 0, NULL));
    for (int i = 0; i < 4; i++) sinew_stream_free(streams[i]);
    EXPECT_OK(sinew_comm_free(comm));
}

ON_RANKS(refuses_bad_arguments)
{
    sinew_comm *made = world;
    EXPECT_EQUAL(sinew_comm_abort(NULL, NULL), SINEW_ERR_ARGUMENT);
    EXPECT_EQUAL(sinew_comm_shrink(world, NULL), SINEW_ERR_ARGUMENT);
    EXPECT_EQUAL(sinew_comm_shrink(NULL, &made), SINEW_ERR_ARGUMENT);
    EXPECT(!made);
    EXPECT_EQUAL(sinew_check_rank(NULL, 0), SINEW_ERR_ARGUMENT);
    EXPECT_ERROR(sinew_check_rank(world, ranks), SINEW_ERR_ARGUMENT, "rank %d", ranks);
}
