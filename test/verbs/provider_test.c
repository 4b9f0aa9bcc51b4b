/* What the verbs transports promise beyond the conformance suite. Needs an RDMA device.
 *
 *   SINEW_TRANSPORTS   the one to test
 *   CK_INCLUDE_TAGS    "device" for any machine, "link" for rxe-guest with its link */
#include "transport/rig.h"
#include "transport/verbs/endpoint.h"

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { NOBODY = 65534, MEMBERS = 4, EVERY_ACCESS = ACCESS_REMOTE_READ | ACCESS_REMOTE_WRITE };

static void expect_message(const char *part)
{
    EXPECT_THAT(strstr(sinew_last_error(), part), "the error is \"%s\"", sinew_last_error());
}

static struct region *region_new(struct node *node, size_t bytes, unsigned access)
{
    struct transport *transport = node->transport;
    struct region *region = NULL;
    EXPECT_OK(transport->ops->register_region(transport, allocate(bytes), bytes, access, &region));
    return region;
}

static void region_free(struct node *node, struct region *region)
{
    void *base = region->base;
    node->transport->ops->deregister_region(node->transport, region);
    free(base);
}

/* Moves all of `local`, and gives the result. */
static int move(struct node *from, struct node *to, bool puts, struct region *local,
                const struct region_key *key, uint64_t offset)
{
    const struct transport_ops *ops = from->transport->ops;
    struct operation operation;
    struct transfer transfer = {.local = local->base,
                                .bytes = local->bytes,
                                .region = local,
                                .key = key,
                                .offset = offset,
                                .completion = operation_begin(&operation, from)};
    struct link *link = link_to(from, to);
    DRIVE_UNTIL(operation_accepted(&operation, (puts ? ops->put : ops->get)(link, &transfer)));
    DRIVE_UNTIL(operation.finished);
    return operation.result;
}

static void expect_delivery(struct node *from, struct node *to)
{
    send_packet(from, to, from->transport->max_payload, 0);
    DRIVE_UNTIL(from->to[to->index].received == from->to[to->index].sent);
}

/* ---- Failures -------------------------------------------------------------------------------- */

START_TEST(keeps_the_link_after_a_bad_transfer)
{
    struct node *a = pair_open(), *b = a + 1;
    struct region *local = region_new(a, 100, 0), *remote = region_new(b, 200, ACCESS_REMOTE_READ);
    a->expects_trouble = true;
    EXPECT_EQUAL(move(a, b, false, local, &remote->key, 101), SINEW_ERR_ARGUMENT);
    EXPECT_EQUAL(move(a, b, false, local, &remote->key, UINT64_MAX), SINEW_ERR_ARGUMENT);
    EXPECT_EQUAL(move(a, b, true, local, &remote->key, 0), SINEW_ERR_ARGUMENT);
    EXPECT_OK(move(a, b, false, local, &remote->key, 100));
    region_free(a, local);
    region_free(b, remote);
}

/* More failures than dc has initiators, so each must be recovered. */
START_TEST(loses_only_the_peer_whose_key_was_revoked)
{
    enum { COUNT = 20 };
    struct node *hub = nodes_open(COUNT), *bystander = hub + 1;
    struct region *local = region_new(hub, 1000, 0);
    for (struct node *peer = hub + 2; peer < hub + COUNT; peer++) {
        struct region *remote = region_new(peer, 1000, EVERY_ACCESS);
        struct region_key key = remote->key;
        EXPECT_OK(move(hub, peer, true, local, &key, 0));
        region_free(peer, remote);
        hub->expects_trouble = peer->expects_trouble = true;
        send_packet(hub, bystander, 100, 0);
        EXPECT_EQUAL(move(hub, peer, true, local, &key, 0), SINEW_ERR_PEER);
        EXPECT(hub->lost[peer->index]);
        EXPECT_EQUAL(try_send(hub, peer, 8, 0), SINEW_ERR_PEER);
        expect_message("remote access error");
        expect_delivery(hub, bystander);
    }
    region_free(hub, local);
}

/* On dc nothing announces it, and a probe finds out. */
START_TEST(notices_an_idle_peer_close)
{
    struct node *a = nodes_open(2), *b = a + 1;
    struct transport *transport = a->transport;
    expect_delivery(b, a);
    link_to(a, b);
    drive_for(50 * MILLISECOND);
    a->expects_trouble = true;
    node_close(b);
    while (!a->lost[b->index]) {
        if (transport->ops->arm(transport)) DRIVE_UNTIL(readable(a));
        drive(a);
    }
}

/* Soft-RoCE never fails so, and a pipe stands in for the kernel's queue of events. */
static void report_events(struct node *node, const struct ib_uverbs_async_event_desc *events,
                          size_t count)
{
    int ends[2];
    EXPECT_OK(pipe2(ends, O_NONBLOCK));
    EXPECT_EQUAL(write(ends[1], events, count * sizeof *events), count * sizeof *events);
    EXPECT(dup2(ends[0], ((struct endpoint *)node->transport)->rails->port.context->async_fd) >= 0);
    close(ends[0]);
    close(ends[1]);
}

static void expect_loss(struct node *from, struct node *to, const char *why)
{
    from->expects_trouble = to->expects_trouble = true;
    DRIVE_UNTIL(from->lost[to->index]);
    EXPECT_EQUAL(try_send(from, to, 8, 0), SINEW_ERR_PEER);
    expect_message(why);
}

START_TEST(loses_its_peers_when_the_device_fails)
{
    struct node *a = pair_open(), *b = a + 1;
    report_events(a, &(struct ib_uverbs_async_event_desc){.event_type = IBV_EVENT_DEVICE_FATAL}, 1);
    expect_loss(a, b, "device has failed");
}

START_TEST(loses_its_peers_when_the_port_stays_down)
{
    struct ib_uverbs_async_event_desc events[] = {
        {.element = 1, .event_type = IBV_EVENT_PORT_ERR},
        {.element = 1, .event_type = IBV_EVENT_PORT_ACTIVE},
        {.element = 2, .event_type = IBV_EVENT_PORT_ERR}};
    struct node *a = pair_open(), *b = a + 1;
    struct endpoint *endpoint = (struct endpoint *)a->transport;
    report_events(a, events, COUNT_OF(events));
    for (int64_t last = endpoint->next_health_check; endpoint->next_health_check == last;) drive(a);
    EXPECT(!endpoint->rails->down_since);
    report_events(a, events, 1);
    DRIVE_UNTIL(endpoint->rails->down_since);
    expect_delivery(a, b);
    endpoint->rails->down_since -= a->settings.failure_timeout * SECOND;
    expect_loss(a, b, "port has been down");
}

START_TEST(links_again_after_both_have_let_go)
{
    struct node *a = pair_open(), *b = a + 1;
    for (int round = 0; round < 3; round++) {
        unlink_from(a, b);
        unlink_from(b, a);
        drive_for(round * MILLISECOND);
        expect_delivery(a, b);
        expect_delivery(b, a);
    }
}

/* The device drops most strangers for their queue key, which a multicast gives away. */
START_TEST(drops_a_stranger_with_the_queue_key)
{
    struct node *a = nodes_open(3), *b = a + 1, *stranger = a + 2;
    ((struct endpoint *)stranger->transport)->params.secret++;
    stranger->expects_trouble = true;
    for (int i = 0; i < 10 && try_send(stranger, a, 100, COPIED) >= 0; i++)
        drive_for(5 * MILLISECOND);
    expect_delivery(b, a);
    EXPECT_EQUAL(stranger->to[a->index].received, 0);
}

/* ---- Limits ---------------------------------------------------------------------------------- */

static void limit_locked_memory(size_t bytes)
{
    EXPECT_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}));
    if (geteuid() == 0) EXPECT_OK(seteuid(NOBODY)); /* root is exempt */
}

START_TEST(works_within_the_usual_limit_on_locked_memory)
{
    limit_locked_memory(8 * MIB);
    struct node *node = nodes_open(1);
    EXPECT(node->transport->device && *node->transport->device);
    for (int i = 0; i < 1000; i++) send_packet(node, node, node->transport->max_payload, 0);
    settle();
    const struct transport_ops *ops = node->transport->ops;
    if (!ops->register_region) return;
    region_free(node, region_new(node, 2 * MIB, 0));
    struct region *region = NULL;
    void *memory = allocate(9 * MIB);
    EXPECT_EQUAL(ops->register_region(node->transport, memory, 9 * MIB, 0, &region),
                 SINEW_ERR_MEMORY);
    expect_message("(RLIMIT_MEMLOCK) is 8192 KiB");
    free(memory);
}

START_TEST(works_or_names_a_tiny_limit)
{
    limit_locked_memory(64 * KIB);
    int result = node_try_open(0, 1, JOB_SECRET);
    if (result == SINEW_OK) {
        for (int i = 0; i < 50; i++) send_packet(nodes, nodes, nodes->transport->max_payload, 0);
        settle();
    } else {
        EXPECT_EQUAL(result, SINEW_ERR_MEMORY);
        expect_message("(RLIMIT_MEMLOCK) is 64 KiB");
    }
}

/* Nobody may starve while the others keep sending, though dc has fewer initiators than peers. */
START_TEST(takes_turns_among_busy_peers)
{
    struct node *hub = nodes_open(MAX_NODES), *last = hub + MAX_NODES - 1;
    for (struct node *peer = hub + 1; peer <= last; peer++) expect_delivery(hub, peer);
    for (int round = 0; hub->to[last->index].received < 5; round++) {
        EXPECT(round < 1000);
        for (struct node *peer = hub + 1; peer <= last; peer++) try_send(hub, peer, 8, 0);
        drive_all();
    }
    settle();
}

/* ---- Multicast ------------------------------------------------------------------------------- */

static struct member {
    struct multicast_listener listener;
    struct transport *transport;
    struct multicast_group *group;
    int heard;
} members[MEMBERS];

static void hear(struct multicast_listener *listener, const struct header *header,
                 const void *payload, size_t bytes)
{
    EXPECT_EQUAL(bytes, header->value);
    EXPECT_PATTERN(payload, bytes, header->tag);
    ((struct member *)listener)->heard++;
}

/* Repeats it, since it may be lost, until `listener` has heard it. */
static void shout(size_t bytes, int listener)
{
    char *payload = pattern_new(bytes + 1, bytes);
    for (int i = 0; i < MEMBERS; i++) members[i].heard = 0;
    for (int repeats = 0; !members[listener].heard; repeats++) {
        EXPECT(repeats < 100);
        members->transport->ops->multicast(
            members->group, &(struct header){.tag = bytes, .value = bytes}, payload, bytes);
        for (int64_t end = clock_now() + 50 * MILLISECOND; clock_now() < end;)
            for (int i = 0; i < MEMBERS; i++)
                members[i].transport->ops->progress(members[i].transport);
    }
    free(payload);
}

/* It has all that a listener can learn: the address, the queue key and the name. */
static void shout_as_a_stranger(void)
{
    struct endpoint *endpoint = (struct endpoint *)members->transport;
    endpoint->multicast_key[1]++;
    members->transport->ops->multicast(members->group, &(struct header){0}, "nonsense", 8);
    endpoint->multicast_key[1]--;
}

/* The first member only sends, and the last is in another group. */
START_TEST(multicast_reaches_the_listeners_only)
{
    struct settings settings;
    EXPECT_OK(settings_load(NULL, &settings));
    struct transport_params params = {.name = transport_name,
                                      .settings = &settings,
                                      .secret = JOB_SECRET,
                                      .job_size = MEMBERS,
                                      .host_size = 1};
    for (int i = 0; i < MEMBERS; i++) {
        struct member *member = &members[i];
        member->listener.hear = hear;
        EXPECT_OK(catalog_open(&params, &member->transport));
        EXPECT_OK(member->transport->ops->join(member->transport, i < 3 ? 7 : 8,
                                               i ? &member->listener : NULL, &member->group));
    }
    const struct transport_ops *ops = members->transport->ops;
    shout_as_a_stranger();
    shout(0, 1);
    shout(TRANSPORT_MULTICAST_MAX, 2);
    ops->leave(members[2].group);
    shout(40, 1);
    EXPECT(!members[2].heard && !members[3].heard);
    for (int i = 0; i < MEMBERS; i++) {
        if (i != 2) ops->leave(members[i].group);
        ops->close(members[i].transport);
    }
}

/* ---- Rails, over the guest's link ------------------------------------------------------------ */

/* Nodes 0 and 3 order their devices alike. The first rail is within rxe0, the second is the link.
 */
static struct node *open_two_rails(void)
{
    setenv("SINEW_DEVICES", "rxe0,rxe1", true);
    EXPECT_OK(node_try_open(0, 4, JOB_SECRET));
    setenv("SINEW_DEVICES", "rxe0,rxe2", true);
    EXPECT_OK(node_try_open(3, 4, JOB_SECRET));
    return nodes;
}

static size_t bytes_on_link(void)
{
    size_t total = 0;
    for (int end = 0; end < 2; end++) {
        char text[32] = "";
        FILE *file = fopen(end ? "/sys/class/net/roce1/statistics/tx_bytes"
                               : "/sys/class/net/roce1/statistics/rx_bytes",
                           "r");
        EXPECT(file && fgets(text, sizeof text, file));
        fclose(file);
        total += strtoull(text, NULL, 10);
    }
    return total;
}

/* Returns how many bytes of a last transfer crossed the link. */
static size_t move_large(bool puts)
{
    enum { BYTES = 512 * 1024 + 3 };
    struct node *a = open_two_rails(), *b = a + 3;
    struct region *local = region_new(a, BYTES, 0), *remote = region_new(b, BYTES, EVERY_ACCESS);
    size_t before = 0;
    for (int round = 0; round < 4; round++) {
        drive_for(20 * MILLISECOND);
        before = bytes_on_link();
        pattern_fill((puts ? local : remote)->base, BYTES, round);
        EXPECT_OK(move(a, b, puts, local, &remote->key, 0));
        struct operation flush;
        struct completion *completion = operation_begin(&flush, a);
        DRIVE_UNTIL(
            operation_accepted(&flush, a->transport->ops->flush(link_to(a, b), completion)));
        operation_succeeds(&flush);
        EXPECT_PATTERN((puts ? remote : local)->base, BYTES, round);
    }
    region_free(a, local);
    region_free(b, remote);
    return bytes_on_link() - before;
}

START_TEST(stripes_over_rails)
{
    size_t crossed = move_large(_i);
    EXPECT_THAT(crossed > 256 * KIB && crossed < 300 * KIB, "%zu bytes took the link", crossed);
}

static void cut_link(void)
{
    EXPECT_OK(shell("tc qdisc replace dev roce1 root netem loss 100%%"));
}

static void mend_link(void)
{
    EXPECT_OK(shell("tc qdisc delete dev roce1 root"));
}

START_TEST(does_without_a_rail_that_leads_nowhere)
{
    EXPECT(move_large(true) < KIB);
}

static TCase *add_case(Suite *suite, const char *name, const char *tag)
{
    TCase *tests = tcase_create(name);
    tcase_set_tags(tests, tag);
    tcase_set_timeout(tests, 60);
    tcase_add_checked_fixture(tests, NULL, nodes_close);
    suite_add_tcase(suite, tests);
    return tests;
}

int main(void)
{
    transport_name = getenv("SINEW_TRANSPORTS");
    if (!transport_name) transport_name = "rc";
    if (node_try_open(0, 1, JOB_SECRET) != SINEW_OK) {
        printf("%s is not tested: %s\n", transport_name, sinew_last_error());
        return EXIT_FAILURE;
    }
    bool has_transfers = nodes->transport->ops->put != NULL;
    bool has_multicast = nodes->transport->ops->join != NULL;
    nodes_close();

    Suite *suite = suite_create(transport_name);
    TCase *tests = add_case(suite, "device", "device");
    tcase_add_test(tests, notices_an_idle_peer_close);
    tcase_add_test(tests, loses_its_peers_when_the_device_fails);
    tcase_add_test(tests, loses_its_peers_when_the_port_stays_down);
    tcase_add_test(tests, links_again_after_both_have_let_go);
    tcase_add_test(tests, drops_a_stranger_with_the_queue_key);
    tcase_add_test(tests, works_within_the_usual_limit_on_locked_memory);
    tcase_add_test(tests, works_or_names_a_tiny_limit);
    tcase_add_test(tests, takes_turns_among_busy_peers);
    if (has_multicast)
        tcase_add_test(add_case(suite, "multicast", "link"), multicast_reaches_the_listeners_only);
    if (has_transfers) {
        tcase_add_test(tests, keeps_the_link_after_a_bad_transfer);
        tcase_add_test(tests, loses_only_the_peer_whose_key_was_revoked);
        tcase_add_loop_test(add_case(suite, "rails", "link"), stripes_over_rails, 0, 2);
        tests = add_case(suite, "cut-rail", "link");
        tcase_add_unchecked_fixture(tests, cut_link, mend_link);
        tcase_add_test(tests, does_without_a_rail_that_leads_nowhere);
    }
    return testing_run(srunner_create(suite));
}
