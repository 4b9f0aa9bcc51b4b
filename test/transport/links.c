/* How links begin and end. */
#include "transport/rig.h"
#include "transport/shm/state.h"

static void exchange(struct node *a, struct node *b)
{
    for (int i = 0; i < 20; i++) {
        send_packet(a, b, 100, 0);
        send_packet(b, a, 200, COPIED);
    }
    settle();
}

START_TEST(is_begun_by_one_side)
{
    struct node *pair = nodes_open(2), *from = &pair[_i], *to = &pair[1 - _i];
    for (int i = 0; i < 1000; i++) send_packet(from, to, 100, 0);
    settle();
    exchange(to, from);
}
END_TEST

/* The second side begins after `_i` steps of the first's handshake. */
START_TEST(is_begun_by_both_sides)
{
    struct node *a = nodes_open(2), *b = a + 1;
    try_send(a, b, 8, 0);
    for (int step = 0; step < _i; step++) drive(step % 2 ? a : b);
    try_send(b, a, 8, 0);
    exchange(a, b);
}
END_TEST

START_TEST(reaches_itself)
{
    struct node *node = nodes_open(1);
    for (size_t i = 0; i < 300; i++)
        send_packet(node, node, node->transport->max_payload >> i % 12, 0);
    settle();
}
END_TEST

START_TEST(takes_a_padded_address)
{
    struct node *a = nodes_open(2), *b = a + 1;
    a->address_bytes = b->address_bytes = TRANSPORT_ADDRESS_MAX;
    exchange(a, b);
}
END_TEST

/* Peers that met after the job began have numbers beyond its size, and no order in common. */
START_TEST(leaves_numbering_to_each_side)
{
    struct node *a = nodes_open(2), *b = a + 1;
    a->numbers[b->index] = 700;
    b->numbers[a->index] = _i ? 700 : 5;
    try_send(a, b, 8, 0);
    try_send(b, a, 8, 0);
    exchange(a, b);
}
END_TEST

START_TEST(joins_all_to_all)
{
    enum { COUNT = 6 };
    nodes_open(COUNT);
    for (int pair = 0; pair < COUNT * COUNT; pair++)
        link_to(&nodes[pair / COUNT], &nodes[pair % COUNT]);
    uint64_t random = 1;
    for (int i = 0; i < 2000; i++) {
        struct node *from = &nodes[random_below(&random, COUNT)];
        send_packet(from, &nodes[random_below(&random, COUNT)], i % 1000, i % 2 * PACKET_MORE);
    }
    settle();
}
END_TEST

START_TEST(serves_many_peers)
{
    struct node *hub = nodes_open(MAX_NODES);
    for (int i = 1; i < MAX_NODES; i++) link_to(hub + i, hub);
    for (int round = 0; round < 30; round++)
        for (int i = 1; i < MAX_NODES; i++) send_packet(hub + i, hub, 1000, 0);
    for (int i = 1; i < MAX_NODES; i++) send_packet(hub, hub + i, 1000, 0);
    settle();
}
END_TEST

static bool refuse(struct node *node, struct node *from)
{
    testing_fail(__FILE__, __LINE__, "node %d took a packet from node %d, which lacks the secret",
                 node->index, from->index);
}

START_TEST(drops_a_wrong_secret)
{
    struct node *a = nodes_open(3), *b = a + 1, *stranger = a + 2;
    node_close(stranger);
    EXPECT_OK(node_try_open(stranger->index, 3, JOB_SECRET ^ UINT64_C(1) << 63 * _i));
    stranger->expects_trouble = true;
    a->on_packet = refuse;
    for (int i = 0; i < 10 && try_send(stranger, a, 100, 0) >= 0; i++) drive_for(5 * MILLISECOND);
    drive_for(20 * MILLISECOND);
    node_close(stranger);
    stranger->to[a->index].sent = 0;
    stranger->posted = 0;
    drive_for(5 * MILLISECOND);
    a->on_packet = NULL;
    exchange(a, b);
}
END_TEST

/* Leaves as much posted as the provider takes from `from` alone. */
static void post_many(struct node *from, struct node *to)
{
    from->expects_trouble = to->expects_trouble = true;
    for (int i = 0; i < 200; i++) try_send(from, to, from->transport->max_payload, PACKET_MORE);
}

START_TEST(completes_what_a_freed_link_had_posted)
{
    struct node *a = nodes_open(3), *b = a + 1, *other = a + 2;
    if (_i) exchange(a, b);
    post_many(a, b);
    unlink_from(a, b);
    DRIVE_UNTIL(a->posted == 0);
    send_packet(a, other, 100, 0);
    DRIVE_UNTIL(a->to[other->index].received == 1);
}
END_TEST

START_TEST(closes_without_completions)
{
    struct node *a = nodes_open(2), *b = a + 1;
    if (_i) exchange(a, b);
    post_many(a, b);
    int upcalls = a->upcalls;
    node_close(a);
    drive_for(10 * MILLISECOND);
    EXPECT_EQUAL(a->upcalls, upcalls);
}
END_TEST

/* A fabric need not notice the peer's end, but a freed link gives back all that was posted. */
START_TEST(outlives_a_peer)
{
    struct node *a = nodes_open(3), *b = a + 1, *other = a + 2;
    exchange(a, b);
    post_many(a, b);
    node_close(b);
    for (int i = 0; i < 10 && try_send(a, b, 100, 0) >= 0; i++) drive_for(MILLISECOND);
    if (!a->lost[b->index]) unlink_from(a, b);
    DRIVE_UNTIL(a->posted == 0);
    send_packet(a, other, 100, 0);
    DRIVE_UNTIL(a->to[other->index].received == 1);
    EXPECT(!a->lost[other->index]);
}
END_TEST

START_TEST(reports_a_closed_peer_after_its_last_packet)
{
    struct node *pair = nodes_open(2), *leaver = &pair[_i], *stayer = &pair[1 - _i];
    exchange(&pair[0], &pair[1]);
    stayer->expects_trouble = true;
    for (int i = 0; i < 5; i++) send_packet(leaver, stayer, 100, COPIED);
    node_close(leaver);
    DRIVE_UNTIL(stayer->lost[leaver->index]);
    EXPECT_EQUAL(leaver->to[stayer->index].received, leaver->to[stayer->index].sent);
}
END_TEST

/* The second neighbour meets it only after its first doze. */
START_TEST(each_neighbour_wakes_a_dozer)
{
    struct node *dozer = nodes_open(3);
    struct transport *transport = dozer->transport;
    for (struct node *neighbour = dozer + 1; neighbour < dozer + 3; neighbour++) {
        exchange(dozer, neighbour);
        DRIVE_UNTIL(transport->ops->prepare_to_doze(transport));
        EXPECT(shm_of(transport)->door->asleep);
        transport->ops->wake_all(neighbour->transport);
        EXPECT(!shm_of(transport)->door->asleep);
    }
}
END_TEST

START_TEST(leaks_no_descriptor)
{
    int before = 0;
    for (int round = 0; round < 3; round++) {
        before = open_descriptors();
        pair_open();
        nodes_close();
    }
    EXPECT_EQUAL(open_descriptors(), before);
}
END_TEST

void add_link_tests(TCase *tests, struct transport *sample)
{
    tcase_add_loop_test(tests, is_begun_by_one_side, 0, 2);
    tcase_add_loop_test(tests, is_begun_by_both_sides, 0, 4);
    tcase_add_test(tests, reaches_itself);
    tcase_add_test(tests, takes_a_padded_address);
    tcase_add_loop_test(tests, leaves_numbering_to_each_side, 0, 2);
    tcase_add_test(tests, joins_all_to_all);
    tcase_add_test(tests, serves_many_peers);
    tcase_add_loop_test(tests, drops_a_wrong_secret, 0, 2);
    tcase_add_loop_test(tests, completes_what_a_freed_link_had_posted, 0, 2);
    tcase_add_loop_test(tests, closes_without_completions, 0, 2);
    tcase_add_test(tests, outlives_a_peer);
    tcase_add_test(tests, leaks_no_descriptor);
    if (sample->ops->doze) tcase_add_test(tests, each_neighbour_wakes_a_dozer);
    if (sample->ops->share)
        tcase_add_loop_test(tests, reports_a_closed_peer_after_its_last_packet, 0, 2);
}
