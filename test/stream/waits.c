/* What a stream's requests say that they are waiting for. */
#include "stream/fixture.h"

/* Lets the operations get as far as they can, which takes a few turns. */
static void expect_wait(sinew_request **request, const char *text)
{
    for (int i = 0; i < 20; i++) EXPECT_EQUAL(sinew_wait(request, 0), SINEW_ERR_TIMEOUT);
    sinew_explain(*request);
    EXPECT_MENTION("%s", text);
}

ON_RANKS(messages_say_which_end_holds_them_up)
{
    sinew_stream *in = stream_new(64 * KIB), *out = stream_new(64 * KIB);
    sinew_request *send = NULL, *receive = NULL, *later = NULL;
    struct pump source;
    EXPECT_OK(sinew_recv_stream(world, 0, 2, out, NULL, &later));
    expect_wait(&later, "tag 2 waits for a message from rank 0");
    EXPECT_OK(sinew_send_stream(world, 0, 1, in, SINEW_UNTIL_END, &send));
    expect_wait(&send, "tag 1 waits for rank 0 to accept it");
    EXPECT_OK(sinew_recv_stream(world, 0, 1, out, NULL, &receive));
    expect_wait(&send, "waits for data in its stream");
    expect_wait(&receive, "waits for rank 0 to send the rest");
    EXPECT_OK(sinew_send(world, 0, 2, NULL, 0, NULL));
    expect_wait(&later, "an earlier message");
    feed(&source, in, pattern_new(MIB, 1), MIB);
    while (source.done <= 128 * KIB) EXPECT_EQUAL(sinew_wait(&send, 0), SINEW_ERR_TIMEOUT);
    expect_wait(&receive, "its stream to be read");
    expect_wait(&send, "its stream may be full");
    expect_message(out, 0, 1, MIB, 1);
    expect_fed(&source);
    EXPECT_OK(sinew_wait_all((sinew_request *[]){send, receive, later}, 3, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_stream_free(in));
    EXPECT_OK(sinew_stream_free(out));
}

ON_RANKS(a_plain_receive_names_the_stream_that_it_matched)
{
    sinew_stream *in = stream_new(SMALL);
    sinew_request *requests[2];
    EXPECT_OK(sinew_recv(world, 0, 1, NULL, 0, NULL, &requests[0]));
    EXPECT_OK(sinew_send_stream(world, 0, 1, in, SINEW_UNTIL_END, &requests[1]));
    expect_wait(&requests[0], "the stream of rank 0");
    EXPECT_OK(sinew_stream_end(in));
    EXPECT_OK(sinew_wait_all(requests, 2, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_stream_free(in));
}

ON_RANKS(puts_and_flows_name_the_full_stream)
{
    static char data[MIB];
    sinew_stream *out = stream_new(SMALL);
    sinew_request *requests[4];
    sinew_flow *flow = NULL;
    EXPECT_OK(sinew_stream_listen(world, 0, 1, out));
    EXPECT_OK(sinew_flow_create_packet(world, &(sinew_route){1, 0, 0}, 1, out, &flow));
    EXPECT_OK(sinew_stream_put(world, 0, 1, data, MIB, &requests[0]));
    EXPECT_OK(sinew_stream_put_end(world, 0, 1, &requests[1]));
    EXPECT_OK(sinew_flow_send(flow, 1, data, MIB, &requests[2]));
    EXPECT_OK(sinew_flow_close(flow, &requests[3]));
    for (int i = 0; i < 4; i++) expect_wait(&requests[i], "waits for rank 0 to take the data");
    EXPECT_OK(read_to_failure(out));
    EXPECT_OK(sinew_wait_all(requests, 4, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_stream_free(out));
}

ON_RANKS(collectives_and_kernels_say_what_they_lack)
{
    sinew_streamed_call call = {SINEW_BCAST, .count = SINEW_UNTIL_END, .block_bytes = 100,
                                .in = stream_new(SMALL), .out = stream_new(SMALL)};
    sinew_request *requests[2];
    struct pump sink;
    collect(&sink, call.out, 0);
    EXPECT_OK(sinew_stream_collective(world, &call, &requests[0]));
    EXPECT_OK(
        sinew_stream_collective(world, &(sinew_streamed_call){.kind = SINEW_BCAST}, &requests[1]));
    expect_wait(&requests[0], "100 bytes of input");
    expect_wait(&requests[1], "an earlier one");
    expect_wait(&sink.request, "a kernel waits for data");
    EXPECT_OK(sinew_stream_end(call.in));
    EXPECT_OK(sinew_wait_all(requests, 2, NULL, SINEW_FOREVER));
    expect_collected(&sink, NULL);
    EXPECT_OK(sinew_stream_free(call.in));
    EXPECT_OK(sinew_stream_free(call.out));
}
