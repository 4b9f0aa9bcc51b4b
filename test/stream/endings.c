/* Ranks that leave or die, and contexts that end with things left open. */
#include "stream/fixture.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

ON_RANKS(a_rank_that_leaves_fails_its_streams)
{
    world = world_open(NULL);
    sinew_stream *streams[4];
    sinew_request *requests[2] = {0};
    for (int i = 0; i < 4; i++) streams[i] = stream_new(256 * KIB);
    void *data = pattern_new(100 * KIB, 1);
    if (rank == 0) {
        EXPECT_OK(sinew_stream_listen(world, 1, 1, streams[0]));
        EXPECT_OK(sinew_stream_listen(world, 1, 2, streams[1]));
        EXPECT_OK(sinew_recv_stream(world, 1, 3, streams[2], NULL, &requests[0]));
        EXPECT_OK(sinew_send_stream(world, 1, 4, streams[3], SINEW_UNTIL_END, &requests[1]));
    }
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 1) {
        /* Finalizing delivers both, though neither is waited for. */
        EXPECT_OK(sinew_stream_put(world, 0, 1, data, 100 * KIB, &requests[0]));
        write_all(streams[0], data, 100 * KIB);
        EXPECT_OK(sinew_send_stream(world, 0, 3, streams[0], 100 * KIB, &requests[1]));
    } else {
        EXPECT_ERROR(read_to_failure(streams[1]), SINEW_ERR_PEER,
                     "rank 1 has called sinew_finalize");
        expect_message(streams[0], 1, 1, 100 * KIB, 1);
        EXPECT_ERROR(read_to_failure(streams[0]), SINEW_ERR_PEER, "rank 1");
        expect_message(streams[2], 1, 3, 100 * KIB, 1);
        EXPECT_OK(finish(&requests[0]));
        EXPECT_ERROR(write_to_failure(streams[3]), SINEW_ERR_PEER, "rank 1");
        EXPECT_ERROR(finish(&requests[1]), SINEW_ERR_PEER, "rank 1");
        EXPECT_ERROR(sinew_stream_put(world, 1, 1, data, 1, NULL), SINEW_ERR_PEER, "rank 1");
    }
    EXPECT_OK(sinew_finalize(world));
    world = NULL;
    free(data);
}

static int fill(sinew_span *in, sinew_span *out, void *user)
{
    (void)in, (void)out, (void)user;
    return SINEW_OK;
}

ON_RANKS(finalize_frees_what_was_left_open)
{
    static char data[MIB];
    world = world_open(NULL);
    sinew_stream *streams[7];
    sinew_request *request = NULL;
    sinew_flow *flows[2];
    void *allocation = NULL;
    for (int i = 0; i < 7; i++) streams[i] = stream_new(SMALL);
    EXPECT_OK(
        sinew_flow_create_circuit(world, 0, (int[]){0, 1}, 2, streams[0], streams[1], &flows[0]));
    EXPECT_OK(sinew_flow_create_packet(world, &(sinew_route){1, SINEW_ANY_RANK, 1}, 1, streams[2],
                                       &flows[1]));
    EXPECT_OK(sinew_kernel_run(NULL, streams[0], fill, NULL, &request));
    EXPECT_OK(sinew_flow_send(flows[1], 1, data, sizeof data, &request));
    EXPECT_OK(sinew_stream_listen(world, SINEW_ANY_RANK, 1, streams[3]));
    EXPECT_OK(sinew_recv_stream(world, previous, 2, streams[4], NULL, &request));
    write_all(streams[5], data, 100);
    EXPECT_OK(sinew_send_stream(world, next, 3, streams[5], SINEW_UNTIL_END, &request));
    EXPECT_OK(sinew_recv_alloc(world, previous, 3, &allocation, NULL, &request));
    for (int i = 0; i < 5; i++) EXPECT_OK(sinew_barrier(world, NULL));
    sinew_streamed_call bcast = {SINEW_BCAST, .count = SINEW_UNTIL_END, .in = streams[6],
                                 .out = stream_new(0)};
    EXPECT_OK(sinew_stream_collective(world, &bcast, &request));
    EXPECT_OK(sinew_barrier(world, &request));
    EXPECT_OK(sinew_finalize(world));
    world = NULL;
    EXPECT(!allocation);
}

ON_RANKS(a_rank_that_dies_fails_its_streams)
{
    /* The launcher would end the job at once, so its own child stays behind and reports success. */
    pid_t child = rank == 2 ? fork() : 0;
    if (child) _exit(waitpid(child, NULL, 0) != child);
    world = world_open(NULL);
    sinew_stream *in = stream_new(SMALL), *out = stream_new(SMALL);
    sinew_stream *packets = stream_new(SMALL), *puts = stream_new(SMALL);
    sinew_flow *circuit = NULL, *flow = NULL;
    sinew_route routes[] = {{1, 2, 0}, {1, 2, 1}, {2, SINEW_ANY_RANK, 2}};
    EXPECT_OK(sinew_stream_listen(world, SINEW_ANY_RANK, 1, puts));
    EXPECT_OK(sinew_flow_create_circuit(world, 0, (int[]){1, 2}, 2, in, out, &circuit));
    EXPECT_OK(sinew_flow_create_packet(world, routes, COUNT_OF(routes), packets, &flow));
    sinew_streamed_call sum = {
        SINEW_ALLREDUCE,     0, SINEW_INT8, SINEW_SUM, SINEW_UNTIL_END, .in = stream_new(0),
        .out = stream_new(0)};
    sinew_request *request = NULL;
    EXPECT_OK(sinew_stream_collective(world, &sum, &request));
    if (rank == 2) {
        for (int from = 0; from < 2; from++)
            EXPECT_OK(sinew_recv(world, from, 1, NULL, 0, NULL, NULL));
        raise(SIGKILL);
    }
    int result = sinew_send(world, 2, 1, NULL, 0, NULL);
    while (result == SINEW_OK) result = sinew_flow_send(flow, 2, "word", 4, NULL);
    EXPECT_ERROR(result, SINEW_ERR_PEER, "rank 2");
    EXPECT_ERROR(read_to_failure(packets), SINEW_ERR_PEER, "rank 2");
    EXPECT_ERROR(read_to_failure(puts), SINEW_ERR_PEER, "rank 2");
    EXPECT_ERROR(rank == 0 ? write_to_failure(in) : read_to_failure(out), SINEW_ERR_PEER, "rank 2");
    EXPECT_OK(sinew_stream_end(sum.in));
    EXPECT_EQUAL(finish(&request), SINEW_ERR_PEER);
    EXPECT_ERROR(sinew_flow_close(flow, NULL), SINEW_ERR_PEER, "rank 2");
    EXPECT_OK(sinew_send(world, 1 - rank, 2, NULL, 0, NULL));
    EXPECT_OK(sinew_recv(world, 1 - rank, 2, NULL, 0, NULL, NULL));
    result = sinew_finalize(world);
    world = NULL;
    if (result != SINEW_ERR_PEER) EXPECT_OK(result);
}
