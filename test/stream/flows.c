/* Circuit and packet flows. */
#include "stream/fixture.h"

enum { RANKS_MAX = 8 };

static sinew_flow *circuit_to(unsigned members, int source, sinew_stream *in, sinew_stream *out)
{
    int destinations[RANKS_MAX];
    size_t count = 0;
    for (int i = 0; i < ranks; i++)
        if (members >> (rank + i) % ranks & 1) destinations[count++] = (rank + i) % ranks;
    sinew_flow *flow = NULL;
    EXPECT_OK(sinew_flow_create_circuit(world, source, destinations, count, in, out, &flow));
    return flow;
}

ON_RANKS(a_circuit_reaches_each_destination)
{
    uint64_t random = 1;
    for (int round = 0; round < 8; round++) {
        unsigned members = round ? 1 + random_below(&random, (1U << ranks) - 1) : ~0U;
        int source = round % ranks;
        size_t bytes = round == 1 ? 0 : random_below(&random, 600 * KIB);
        sinew_stream *in = rank == source ? stream_new(SMALL << round % 4) : NULL;
        sinew_stream *out = members >> rank & 1 ? stream_new(SMALL << (round + rank) % 4) : NULL;
        sinew_flow *flow = circuit_to(members, source, in, out);
        struct pump pump;
        if (in) feed(&pump, in, pattern_new(bytes, round), bytes);
        if (out) expect_message(out, source, 0, bytes, round);
        if (out) expect_end(out);
        EXPECT_OK(sinew_stream_free(out));
        EXPECT_OK(sinew_flow_close(flow, NULL));
        if (in) expect_fed(&pump);
        EXPECT_OK(sinew_stream_free(in));
    }
}

static sinew_traffic network_traffic(void)
{
    sinew_traffic traffic;
    EXPECT_OK(sinew_count_traffic(world, SINEW_NETWORK_RANKS, &traffic));
    return traffic;
}

/* Each item is a packet of its own, because the next waits until all have it. */
ON_RANKS(each_host_gets_and_passes_on_one_copy)
{
    enum { ITEMS = 60 };
    if (strcmp(this_job->hosts, "abcbc") != 0) return;
    sinew_stream *in = stream_new(SMALL), *out = stream_new(SMALL);
    sinew_flow *flow = circuit_to(~0U, 0, in, out);
    uint64_t packets[2] = {0};
    for (int carries = 0; carries < 2; carries++) {
        sinew_traffic before = network_traffic();
        for (int i = 0; i < ITEMS; i++) {
            sinew_span span = {0};
            if (carries && rank == 0) write_all(in, "x", 1);
            if (carries) EXPECT_OK(sinew_stream_peek(out, 1, &span, SINEW_FOREVER));
            EXPECT_OK(sinew_stream_release(out, span.bytes));
            EXPECT_OK(sinew_barrier(world, NULL));
        }
        packets[carries] = network_traffic().sent.packets - before.sent.packets;
    }
    /* The job's hosts are abcbc, so the chain is of ranks 0, 1 and 2. */
    uint64_t copies = (packets[1] + ITEMS / 2 - packets[0]) / ITEMS;
    EXPECT_EQUAL(copies, rank < 2);
    EXPECT_OK(sinew_stream_end(in));
    EXPECT_OK(read_to_failure(out));
    EXPECT_OK(sinew_flow_close(flow, NULL));
    EXPECT_OK(sinew_stream_free(in));
    EXPECT_OK(sinew_stream_free(out));
}

ON_RANKS(the_slowest_destination_holds_the_source_back)
{
    sinew_stream *in = stream_new(SMALL), *out = stream_new(SMALL);
    sinew_flow *flow = circuit_to(~0U, 0, in, out);
    struct pump source, sink;
    bool is_slow = rank == ranks - 1;
    if (rank == 0) feed(&source, in, pattern_new(MIB, 3), MIB);
    if (!is_slow) collect(&sink, out, MIB);
    for (int i = 0; i < 50; i++) EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 0) EXPECT(source.done <= 64 * KIB * 2 * ranks);
    EXPECT_ERROR(sinew_flow_send(flow, 0, NULL, 0, NULL), SINEW_ERR_ARGUMENT, "circuit");
    EXPECT_OK(sinew_barrier(world, NULL));
    if (is_slow) collect(&sink, out, MIB);
    expect_collected_pattern(&sink, 3);
    if (rank == 0) expect_fed(&source);
    EXPECT_OK(sinew_flow_close(flow, NULL));
    EXPECT_OK(sinew_stream_free(in));
    EXPECT_OK(sinew_stream_free(out));
}

/* Across hosts, some of these streams also feed other ranks. */
ON_RANKS(a_destination_may_send_its_stream_on_in_parts)
{
    enum { PART = 30000, PARTS = 10 };
    static char got[PARTS * PART];
    sinew_stream *in = stream_new(SMALL), *out = stream_new(64 * KIB);
    sinew_flow *flow = circuit_to(~0U, 0, in, out);
    struct pump source;
    if (rank == 0) feed(&source, in, pattern_new(sizeof got, 4), sizeof got);
    for (size_t at = 0; at < sizeof got; at += PART) {
        sinew_request *request = NULL;
        EXPECT_OK(sinew_recv(world, rank, 1, got + at, PART, NULL, &request));
        EXPECT_OK(sinew_send_stream(world, rank, 1, out, PART, NULL));
        EXPECT_OK(finish(&request));
    }
    EXPECT_PATTERN(got, sizeof got, 4);
    EXPECT_OK(read_to_failure(out));
    EXPECT_OK(sinew_flow_close(flow, NULL));
    if (rank == 0) expect_fed(&source);
    EXPECT_OK(sinew_stream_free(in));
    EXPECT_OK(sinew_stream_free(out));
}

ON_RANKS(a_circuit_closes_before_its_destinations_have_sent_it_on)
{
    sinew_stream *in = stream_new(SMALL), *out = stream_new(SMALL);
    sinew_flow *flow = circuit_to(~0U, 0, in, out);
    sinew_request *request = NULL;
    char got[3];
    EXPECT_OK(sinew_send_stream(world, rank, 1, out, SINEW_UNTIL_END, &request));
    write_all(in, "abc", 3);
    EXPECT_OK(sinew_stream_end(in));
    EXPECT_OK(sinew_flow_close(flow, NULL));
    EXPECT_OK(sinew_recv(world, rank, 1, got, sizeof got, NULL, NULL));
    EXPECT(memcmp(got, "abc", 3) == 0);
    EXPECT_OK(finish(&request));
    EXPECT_OK(sinew_stream_free(in));
    EXPECT_OK(sinew_stream_free(out));
}

ON_RANKS(a_circuit_fails_as_a_whole)
{
    sinew_stream *in = stream_new(SMALL), *out = stream_new(SMALL);
    sinew_flow *flow = circuit_to(~0U, 0, in, out);
    bool quits = rank == ranks - 1;
    if (quits) EXPECT_OK(sinew_stream_free(out));
    if (rank == 0) EXPECT_ERROR(write_to_failure(in), SINEW_ERR_PEER, "freed");
    if (!quits) EXPECT_ERROR(read_to_failure(out), SINEW_ERR_PEER, "freed");
    int result = sinew_flow_close(flow, NULL);
    if (rank == 0) EXPECT_EQUAL(result, SINEW_ERR_PEER);
    EXPECT_OK(sinew_stream_free(in));
    if (!quits) EXPECT_OK(sinew_stream_free(out));
}

ON_RANKS(a_bad_description_fails_on_all_ranks_and_has_no_effect)
{
    sinew_stream *out = stream_new(SMALL);
    sinew_flow *flow = NULL;
    sinew_route route = {1, 0, rank == 0 ? ranks : 0};
    EXPECT_ERROR(sinew_flow_create_packet(world, &route, 1, out, &flow), SINEW_ERR_ARGUMENT, "%s",
                 rank == 0 ? "a destination cannot be" : "rank 0 could not");
    route.destination = rank;
    if (ranks > 1)
        EXPECT_ERROR(sinew_flow_create_packet(world, &route, 1, out, &flow), SINEW_ERR_MISMATCH,
                     "differ");
    EXPECT_EQUAL(sinew_flow_create_circuit(world, 0, &(int){0}, 1, NULL, out, &flow),
                 SINEW_ERR_ARGUMENT);
    EXPECT_EQUAL(sinew_flow_create_circuit(world, 0, NULL, 0, out, NULL, &flow),
                 SINEW_ERR_ARGUMENT);
    EXPECT(!flow);
    route.destination = 0;
    EXPECT_OK(sinew_flow_create_packet(world, &route, 1, out, &flow));
    EXPECT_ERROR(sinew_flow_send(flow, rank == 0 ? 2 : 1, "", 1, NULL), SINEW_ERR_ARGUMENT,
                 "no route for id");
    EXPECT_OK(sinew_flow_close(flow, NULL));
    expect_end(out);
    EXPECT_OK(sinew_stream_free(out));
}

static size_t packet_bytes(int source, int number)
{
    uint64_t random = source * 1000 + number;
    return random_below(&random, number % 10 ? 300 : 3 * SMALL);
}

/* Id i goes from all ranks to those whose bits it has. */
ON_RANKS(packets_stay_whole_and_in_order)
{
    enum { PACKETS = 120 };
    int ids = (1 << ranks) - 1;
    sinew_route *routes = allocate(2L * ids * ranks * sizeof *routes);
    size_t count = 0;
    for (int id = 1; id <= ids; id++)
        for (int to = 0; to < ranks; to++)
            for (int source = SINEW_ANY_RANK; source <= 0 && id >> to & 1; source++)
                routes[count++] = (sinew_route){id, source, to};
    sinew_stream *out = stream_new(SMALL);
    sinew_flow *flow = NULL;
    EXPECT_OK(sinew_flow_create_packet(world, routes, count, out, &flow));
    free(routes);

    sinew_request *requests[PACKETS + 1];
    void *data[PACKETS];
    for (int i = 0; i < PACKETS; i++) {
        data[i] = pattern_new(packet_bytes(rank, i), i);
        EXPECT_OK(sinew_flow_send(flow, 1 + i % ids, data[i], packet_bytes(rank, i), &requests[i]));
    }
    EXPECT_OK(sinew_flow_close(flow, &requests[PACKETS]));
    int expected[RANKS_MAX] = {0};
    for (sinew_span span;
         EXPECT_OK(sinew_stream_peek(out, 1, &span, SINEW_FOREVER)), !span.is_end;) {
        int *number = &expected[span.source];
        while (!((1 + *number % ids) >> rank & 1)) ++*number;
        expect_message(out, span.source, 1 + *number % ids, packet_bytes(span.source, *number),
                       *number);
        ++*number;
    }
    for (int source = 0; source < ranks; source++)
        for (int i = expected[source]; i < PACKETS; i++) EXPECT(!((1 + i % ids) >> rank & 1));
    EXPECT_OK(sinew_wait_all(requests, COUNT_OF(requests), NULL, SINEW_FOREVER));
    for (int i = 0; i < PACKETS; i++) free(data[i]);
    EXPECT_OK(sinew_stream_free(out));
}

ON_RANKS(a_stalled_destination_holds_back_only_its_ids)
{
    if (ranks < 2) return;
    int last = ranks - 1;
    sinew_route routes[] = {{1, 0, last}, {1, 0, last - 1}, {2, 0, last - 1}};
    sinew_stream *out = stream_new(SMALL);
    sinew_flow *flow = NULL;
    sinew_request *requests[3] = {0};
    void *data = pattern_new(MIB, 9);
    EXPECT_OK(sinew_flow_create_packet(world, routes, COUNT_OF(routes), out, &flow));
    for (int id = 1; rank == 0 && id <= 2; id++)
        EXPECT_OK(sinew_flow_send(flow, id, data, MIB, &requests[id]));
    EXPECT_OK(sinew_flow_close(flow, &requests[0]));
    for (int id = 1; rank == last - 1 && id <= 2; id++) expect_message(out, 0, id, MIB, 9);
    EXPECT_OK(finish(&requests[2]));
    if (rank == 0) EXPECT_EQUAL(sinew_wait(&requests[1], 0), SINEW_ERR_TIMEOUT);
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == last) expect_message(out, 0, 1, MIB, 9);
    expect_end(out);
    EXPECT_OK(sinew_wait_all(requests, 3, NULL, SINEW_FOREVER));
    free(data);
    EXPECT_OK(sinew_stream_free(out));
}

/* The stream is full before the packets come, and all of them fit their pipes' credit. */
ON_RANKS(sources_take_turns)
{
    enum { PACKETS = 20 };
    sinew_stream *out = stream_new(64 * KIB);
    sinew_flow *flow = NULL;
    sinew_span span;
    EXPECT_OK(sinew_stream_reserve(out, 1, &span, 0));
    EXPECT_OK(sinew_stream_commit(out, span.bytes));
    EXPECT_OK(sinew_flow_create_packet(world, &(sinew_route){5, SINEW_ANY_RANK, 0}, 1, out, &flow));
    for (int i = 0; i < PACKETS; i++) EXPECT_OK(sinew_flow_send(flow, 5, &i, sizeof i, NULL));
    EXPECT_OK(sinew_send(world, 0, 1, NULL, 0, NULL));
    for (int source = 0; rank == 0 && source < ranks; source++)
        EXPECT_OK(sinew_recv(world, source, 1, NULL, 0, NULL, NULL));

    EXPECT_OK(sinew_stream_peek(out, 1, &span, 0));
    EXPECT(span.bytes == 64 * KIB && span.source == SINEW_ANY_RANK);
    EXPECT_OK(sinew_stream_release(out, span.bytes));
    for (int i = 0; rank == 0 && i < PACKETS * ranks; i++) {
        EXPECT_OK(sinew_stream_peek(out, SIZE_MAX, &span, SINEW_FOREVER));
        EXPECT_EQUAL(*(int *)span.data, i / ranks);
        EXPECT_OK(sinew_stream_release(out, span.bytes));
    }
    EXPECT_OK(sinew_flow_close(flow, NULL));
    expect_end(out);
    EXPECT_OK(sinew_stream_free(out));
}
