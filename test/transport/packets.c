/* Packets on a link that stands. The rig checks their order, their bytes and their completions. */
#include "transport/rig.h"

static const unsigned send_modes[] = {0, COPIED, PACKET_MORE, PACKET_MORE | COPIED};

START_TEST(describes_itself)
{
    const struct transport *transport = nodes_open(1)->transport;
    const struct transport_ops *ops = transport->ops;
    EXPECT(ops->close && ops->connect && ops->disconnect && ops->send && ops->progress);
    EXPECT(transport->max_payload >= TRANSPORT_PAYLOAD_MIN);
    EXPECT(transport->address_bytes > 0 && transport->address_bytes <= TRANSPORT_ADDRESS_MAX);
    EXPECT(!ops->receive_direct == !ops->send_direct && !ops->send_direct == !ops->cancel_receive);
    EXPECT(!ops->register_region == !ops->deregister_region);
    EXPECT(!ops->atomic == !ops->has_atomic);
    EXPECT(!ops->share == !ops->map && !ops->map == !ops->wake);
    if (ops->put || ops->atomic) EXPECT(ops->flush && ops->register_region);
    if (ops->get || transport->needs_local_region) EXPECT(ops->register_region);
    if (ops->put || ops->get || ops->send_direct) EXPECT(transport->max_transfer > 0);
    if (ops->share) EXPECT(transport->segment && transport->segment_bytes > 0);
    if (transport->needs_attendance) EXPECT(ops->attend);
}
END_TEST

START_TEST(carries_every_size)
{
    struct node *a = pair_open(), *b = a + 1;
    size_t most = a->transport->max_payload;
    for (size_t bytes = 0; bytes < 300; bytes++) send_packet(a, b, bytes, send_modes[_i]);
    for (size_t power = 512; power <= most; power *= 2)
        for (size_t bytes = power - 65; bytes <= min_size(power + 1, most); bytes += 11)
            send_packet(a, b, bytes, send_modes[_i]);
    for (size_t less = 0; less < 4; less++) send_packet(a, b, most - less, send_modes[_i]);
    settle();
}
END_TEST

START_TEST(keeps_order_in_mixed_traffic)
{
    struct node *pair = pair_open();
    uint64_t random = _i;
    for (int i = 0; i < 2000; i++) {
        size_t from = random_below(&random, 2);
        size_t most = pair->transport->max_payload >> random_below(&random, 10);
        unsigned flags = send_modes[random_below(&random, COUNT_OF(send_modes))];
        if (random_below(&random, 8) == 0) flags |= PACKET_DIVISIBLE;
        send_packet(&pair[from], &pair[1 - from], random_below(&random, most + 1), flags);
        if (random_below(&random, 50) == 0) drive(&pair[random_below(&random, 2)]);
    }
    settle();
}
END_TEST

START_TEST(outlasts_sixteen_bit_counters)
{
    struct node *a = pair_open(), *b = a + 1;
    for (int i = 0; i < 70000; i++) send_packet(a, b, i % 9, PACKET_MORE);
    settle();
}
END_TEST

/* Sends until the provider has refused many times in a row. */
static void fill(struct node *from, struct node *to, size_t bytes, unsigned flags)
{
    const struct flow *flow = &from->to[to->index];
    for (int refusals = 0; refusals < 50;) {
        refusals = try_send(from, to, bytes, flags) == TRANSPORT_RETRY ? refusals + 1 : 0;
        if (refusals) drive(from);
        EXPECT_THAT(flow->sent_bytes - flow->received_bytes < 512 * MIB,
                    "the provider takes packets without limit while the peer reads none");
    }
}

START_TEST(pushes_back_and_recovers)
{
    struct node *a = pair_open(), *b = a + 1;
    fill(a, b, a->transport->max_payload, send_modes[_i]);
    send_packet(a, b, 0, send_modes[_i]);
    settle();
}
END_TEST

START_TEST(survives_both_directions_full)
{
    struct node *a = pair_open(), *b = a + 1;
    size_t bytes = a->transport->max_payload;
    fill(a, b, bytes, 0);
    fill(b, a, bytes, COPIED);
    settle();
}
END_TEST

START_TEST(slow_peer_blocks_no_other)
{
    struct node *a = nodes_open(3), *slow = a + 1, *other = a + 2;
    send_packet(a, slow, 1, 0);
    settle();
    slow->paused = true;
    fill(a, slow, a->transport->max_payload, 0);
    for (int i = 0; i < 100; i++) send_packet(a, other, 1000, send_modes[i % 4]);
    DRIVE_UNTIL(a->to[other->index].received == 100);
    slow->paused = false;
    settle();
}
END_TEST

START_TEST(divides_large_packets)
{
    struct node *a = pair_open(), *b = a + 1;
    const struct flow *flow = &a->to[b->index];
    uint64_t end = flow->sent_bytes + 2 * a->transport->max_payload + 300 * KIB + 1;
    while (flow->sent_bytes < end)
        send_packet(a, b, end - flow->sent_bytes, PACKET_DIVISIBLE | send_modes[_i]);
    settle();
}
END_TEST

/* Only a packet with PACKET_MORE and a completion may be held, and then only until `progress`. */
START_TEST(sends_without_further_calls)
{
    struct node *a = pair_open(), *b = a + 1;
    send_packet(a, b, 8, PACKET_MORE);
    send_packet(a, b, 8, send_modes[_i]);
    if (send_modes[_i] == PACKET_MORE) drive(a);
    a->paused = !a->transport->needs_attendance;
    DRIVE_UNTIL(a->to[b->index].received == a->to[b->index].sent);
    a->paused = false;
    settle();
}
END_TEST

static uint64_t answers_owed;

static void pay_answers(struct node *node, struct node *to)
{
    while (answers_owed && try_send(node, to, 700, send_modes[answers_owed % 4]) != TRANSPORT_RETRY)
        answers_owed--;
}

static bool answer_twice(struct node *node, struct node *from)
{
    if (from->to[node->index].received <= 300) answers_owed += 2;
    pay_answers(node, from);
    return true;
}

/* The first answer also makes the link. In the second round, the node answers itself. */
START_TEST(sends_from_upcalls)
{
    struct node *a = nodes_open(2), *b = _i ? a : a + 1;
    b->on_packet = answer_twice;
    for (int i = 0; i < 300; i++) send_packet(a, b, 900, 0);
    DRIVE_UNTIL((pay_answers(b, a), b->to[a->index].received == (_i ? 900 : 600)));
    settle();
}
END_TEST

static bool be_satisfied(struct node *node, struct node *from)
{
    return from->to[node->index].received % 3 == 0;
}

START_TEST(loses_nothing_when_asked_to_return)
{
    struct node *a = pair_open(), *b = a + 1;
    b->on_packet = be_satisfied;
    for (size_t i = 0; i < 500; i++) send_packet(a, b, i, send_modes[i / 50 % 4]);
    settle();
}
END_TEST

/* Drives `node` only when `arm` or its descriptor says so, while the other runs freely. */
static void sleep_until_all_arrived(struct node *node, struct node *from)
{
    const struct flow *flow = &from->to[node->index];
    int64_t deadline = clock_now() + testing_patience(20 * SECOND);
    while (flow->received < flow->sent) {
        if (node->transport->ops->arm(node->transport)) DRIVE_UNTIL(readable(node));
        drive(node);
        drive(from);
        EXPECT(clock_now() < deadline);
    }
}

START_TEST(wakes_a_sleeper)
{
    struct node *a = pair_open(), *b = a + 1;
    for (size_t round = 0; round < 20; round++) {
        DRIVE_UNTIL(falls_asleep(b));
        b->paused = true;
        send_packet(a, b, round * 50, send_modes[round % 4]);
        DRIVE_UNTIL(readable(b));
        drive(b);
        sleep_until_all_arrived(b, a);
        b->paused = false;
    }
}
END_TEST

START_TEST(never_sleeps_on_undelivered_packets)
{
    struct node *a = pair_open(), *b = a + 1;
    b->on_packet = be_satisfied;
    b->paused = true;
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 8; i++) try_send(a, b, 16, send_modes[round % 4]);
        drive(a);
        sleep_until_all_arrived(b, a);
    }
    EXPECT(a->to[b->index].received > 8);
}
END_TEST

START_TEST(wakes_for_a_first_packet)
{
    struct node *a = nodes_open(2), *b = a + 1;
    DRIVE_UNTIL(falls_asleep(b));
    b->paused = true;
    bool sent = false;
    DRIVE_UNTIL((sent = sent || try_send(a, b, 8, 0) != TRANSPORT_RETRY, readable(b)));
}
END_TEST

void add_packet_tests(TCase *tests, struct transport *sample)
{
    tcase_add_test(tests, describes_itself);
    tcase_add_loop_test(tests, carries_every_size, 0, COUNT_OF(send_modes));
    tcase_add_loop_test(tests, keeps_order_in_mixed_traffic, 0, 2);
    tcase_add_test(tests, outlasts_sixteen_bit_counters);
    tcase_add_loop_test(tests, pushes_back_and_recovers, 0, 3);
    tcase_add_test(tests, survives_both_directions_full);
    tcase_add_test(tests, slow_peer_blocks_no_other);
    tcase_add_loop_test(tests, divides_large_packets, 0, COUNT_OF(send_modes));
    tcase_add_loop_test(tests, sends_without_further_calls, 0, COUNT_OF(send_modes));
    tcase_add_loop_test(tests, sends_from_upcalls, 0, 2);
    tcase_add_test(tests, loses_nothing_when_asked_to_return);
    if (!sample->ops->arm || sample->descriptor < 0) return;
    tcase_add_test(tests, wakes_a_sleeper);
    tcase_add_test(tests, never_sleeps_on_undelivered_packets);
    tcase_add_test(tests, wakes_for_a_first_packet);
}
