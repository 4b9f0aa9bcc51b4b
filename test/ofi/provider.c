/* What the libfabric provider promises beyond the contract of all transports. */
#include "ofi/strict/strict.h"
#include "ofi/suites.h"
#include "transport/rig.h"
#include "util/addresses.h"

#include <dirent.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

static const char *const transports[] = {"tcp", "efa", "cxi", "opx"};

#define EXPECT_TEXT(text, part) EXPECT_THAT(strstr(text, part), "\"%s\" lacks \"%s\"", text, part)

static struct strict_name name_of(const struct node *node)
{
    struct strict_name name;
    memcpy(&name, node->address, sizeof name);
    return name;
}

START_TEST(shares_out_devices)
{
    transport_name = "cxi";
    nodes_open(8);
    int users[4] = {0};
    for (int i = 0; i < 8; i++) users[name_of(&nodes[i]).device]++;
    for (int device = 0; device < 4; device++) EXPECT_EQUAL(users[device], 2);
}
END_TEST

START_TEST(keeps_to_the_named_devices)
{
    transport_name = "efa";
    setenv("SINEW_DEVICES", _i ? "rdmap32s27" : "eth9,rdmap32s27-rdm", true);
    nodes_open(2);
    EXPECT(name_of(&nodes[0]).device == 1 && name_of(&nodes[1]).device == 1);
    setenv("SINEW_DEVICES", "rdmap0", true);
    EXPECT_EQUAL(node_try_open(2, 3, JOB_SECRET), SINEW_ERR_UNSUPPORTED);
    EXPECT_TEXT(sinew_last_error(), "SINEW_DEVICES=rdmap0");
}
END_TEST

static void note_device(const sinew_transport_info *info, void *text)
{
    if (!info->device) return;
    size_t used = strlen(text);
    snprintf((char *)text + used, 256 - used, "%s:%s ", info->name, info->device);
}

START_TEST(lists_each_device_once)
{
    char text[256] = "";
    setenv("SINEW_TRANSPORTS", "efa,opx,tcp", true);
    setenv("SINEW_DEVICES", "rdmap16s27,rdmap32s27,hfi1_0,lo", true);
    EXPECT_OK(sinew_list_transports(NULL, note_device, text));
    ck_assert_str_eq(text, "efa:rdmap16s27 efa:rdmap32s27 opx:hfi1_0 tcp:lo ");
}
END_TEST

START_TEST(sets_the_traffic_class)
{
    transport_name = "efa";
    setenv("SINEW_TRAFFIC_CLASS", "low_latency", true);
    EXPECT_OK(node_try_open(0, 3, JOB_SECRET));
    EXPECT_EQUAL(name_of(&nodes[0]).traffic_class, FI_TC_LOW_LATENCY);
    setenv("SINEW_TRAFFIC_CLASS", "26", true);
    EXPECT_OK(node_try_open(1, 3, JOB_SECRET));
    EXPECT_EQUAL(name_of(&nodes[1]).traffic_class, FI_TC_DSCP | 26);

    transport_name = "cxi";
    EXPECT_EQUAL(node_try_open(2, 3, JOB_SECRET), SINEW_ERR_TRANSPORT);
    EXPECT_TEXT(sinew_last_error(), "SINEW_TRAFFIC_CLASS");
    setenv("SINEW_TRAFFIC_CLASS", _i ? "64" : "fast", true);
    EXPECT_EQUAL(node_try_open(2, 3, JOB_SECRET), SINEW_ERR_SETTING);
    EXPECT_TEXT(sinew_last_error(), "bulk_data");
}
END_TEST

START_TEST(tells_how_to_get_a_vni)
{
    transport_name = "cxi";
    unsetenv("SLINGSHOT_VNIS");
    EXPECT_EQUAL(node_try_open(0, 1, JOB_SECRET), SINEW_ERR_TRANSPORT);
    EXPECT_TEXT(sinew_last_error(), "--network=single_node_vni");
}
END_TEST

START_TEST(leaves_the_environment_as_it_was)
{
    transport_name = transports[_i];
    setenv("FI_CXI_RX_MATCH_MODE", "software", true);
    pair_open();
    EXPECT(!getenv("FI_MR_CACHE_MONITOR") && !getenv("FI_OPX_UUID"));
    ck_assert_pstr_eq(getenv("FI_CXI_RX_MATCH_MODE"), "software");
}
END_TEST

/* More packets than any window or queue would take one by one. */
START_TEST(packs_a_burst_into_few_frames)
{
    transport_name = transports[_i];
    struct node *a = pair_open(), *b = a + 1;
    for (int i = 0; i < 500; i++) {
        int answer = TRANSPORT_RETRY;
        for (int try = 0; try < 10 && answer == TRANSPORT_RETRY; try++)
            answer = try_send(a, b, 8, PACKET_MORE);
        EXPECT_EQUAL(answer, TRANSPORT_POSTED);
    }
    settle();
}
END_TEST

START_TEST(drains_the_data_of_a_cancelled_receive)
{
    transport_name = _i ? "cxi" : "tcp";
    struct node *a = pair_open(), *b = a + 1;
    const struct transport_ops *ops = a->transport->ops;
    struct operation receive, send;
    b->expects_trouble = true;
    struct transfer transfer = {allocate(MIB), MIB, .match = 5,
                                .completion = operation_begin(&receive, b)};
    EXPECT(operation_accepted(&receive, ops->receive_direct(link_to(b, a), &transfer)));
    ops->cancel_receive(link_to(b, a), transfer.completion);
    DRIVE_UNTIL(receive.finished);

    transfer.completion = operation_begin(&send, a);
    DRIVE_UNTIL(operation_accepted(&send, ops->send_direct(link_to(a, b), &transfer)));
    send_packet(a, b, 100, 0);
    operation_succeeds(&send);
    settle();
    free(transfer.local);
}
END_TEST

START_TEST(fails_a_put_and_its_flush_at_a_stale_key)
{
    transport_name = transports[_i];
    struct node *a = pair_open(), *b = a + 1;
    const struct transport_ops *ops = a->transport->ops;
    char source[8] = "changed", target[8] = "";
    struct region *local = NULL, *remote = NULL;
    EXPECT_OK(ops->register_region(a->transport, source, sizeof source, 0, &local));
    EXPECT_OK(
        ops->register_region(b->transport, target, sizeof target, ACCESS_REMOTE_WRITE, &remote));
    struct region_key key = remote->key;
    ops->deregister_region(b->transport, remote);

    struct operation put, flush;
    a->expects_trouble = true;
    struct transfer transfer = {source, sizeof source, local,
                                &key,   .offset = 1,   .completion = operation_begin(&put, a)};
    EXPECT_EQUAL(ops->put(link_to(a, b), &transfer), SINEW_ERR_ARGUMENT);
    transfer.offset = 0;
    DRIVE_UNTIL(operation_accepted(&put, ops->put(link_to(a, b), &transfer)));
    EXPECT(operation_accepted(&flush, ops->flush(link_to(a, b), operation_begin(&flush, a))));
    DRIVE_UNTIL(flush.finished);
    EXPECT(put.result < 0 && flush.result < 0 && !*target);
    ops->deregister_region(a->transport, local);
    send_packet(a, b, 100, 0);
    settle();
}
END_TEST

START_TEST(tcp_reports_a_closed_peer_after_its_last_packet)
{
    transport_name = "tcp";
    struct node *pair = pair_open(), *leaver = &pair[_i], *stayer = &pair[1 - _i];
    stayer->expects_trouble = true;
    for (int i = 0; i < 50; i++) send_packet(leaver, stayer, 100, COPIED);
    node_close(leaver);
    DRIVE_UNTIL(stayer->lost[leaver->index]);
    EXPECT_EQUAL(leaver->to[stayer->index].received, leaver->to[stayer->index].sent);
}
END_TEST

START_TEST(tcp_names_the_address_that_refused)
{
    transport_name = "tcp";
    struct node *a = nodes_open(2), *b = a + 1;
    a->expects_trouble = true;
    /* Right port, wrong process: as when another rank has taken over the port of a dead one. */
    b->address[offsetof(struct address_list, identity)] ^= 1;
    DRIVE_UNTIL(try_send(a, b, 8, 0) < 0);
    EXPECT_TEXT(sinew_last_error(), "cannot connect to it at ");
    DRIVE_UNTIL(a->lost[b->index]);
}
END_TEST

START_TEST(tcp_links_again_after_a_disconnection)
{
    transport_name = "tcp";
    struct node *a = pair_open(), *b = a + 1;
    b->expects_trouble = true;
    unlink_from(a, b);
    DRIVE_UNTIL(b->lost[a->index]);
    unlink_from(b, a);
    b->lost[a->index] = false;
    send_packet(a, b, 100, 0);
    send_packet(b, a, 100, 0);
    settle();
}
END_TEST

static bool has_unsent;

static void note_unsent(void *owner)
{
    (void)owner;
    has_unsent = true;
}

/* Fills the socket. All that was sent before the report must arrive without the sender's help. */
START_TEST(tcp_reports_the_first_packet_that_it_holds_back)
{
    transport_name = "tcp";
    struct node *a = pair_open(), *b = a + 1;
    const struct flow *flow = &a->to[b->index];
    a->transport->on_unsent = note_unsent;
    while (!has_unsent) EXPECT_EQUAL(try_send(a, b, 1000, COPIED), TRANSPORT_DONE);
    EXPECT(flow->sent > 3);
    a->paused = true;
    DRIVE_UNTIL(flow->received >= flow->sent - 1);
    a->paused = false;
    settle();
    DRIVE_UNTIL(a->transport->unsent == 0);
}
END_TEST

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

/* The callee closes after each step of a call in turn: before its request is sent, accepted, read
 * and answered. */
START_TEST(tcp_closes_cleanly_during_a_call)
{
    transport_name = "tcp";
    int before = count_descriptors();
    struct node *a = nodes_open(2), *b = a + 1;
    a->expects_trouble = b->expects_trouble = true;
    link_to(a, b);
    if (_i > 0) drive(a);
    for (int step = 0; step < (_i ? _i - 1 : 1); step++) drive(b);
    node_close(b);
    DRIVE_UNTIL(a->lost[b->index]);
    node_close(a);
    EXPECT_EQUAL(count_descriptors(), before);
}
END_TEST

static struct ip_address *first_address_of(struct node *node)
{
    return (struct ip_address *)(node->address + offsetof(struct address_list, entries));
}

/* Has `from` call a plain socket in place of `to`, and gives the request that it sends. */
static size_t overhear_request(struct node *from, struct node *to, char *request, size_t capacity)
{
    struct ip_address *address = first_address_of(to), real = *address;
    union socket_address name;
    address->port = 0;
    socklen_t name_bytes = address_to_socket(address, &name);
    int listener = socket(name.any.sa_family, SOCK_STREAM, 0);
    EXPECT(bind(listener, &name.any, name_bytes) == 0 && listen(listener, 1) == 0);
    EXPECT(getsockname(listener, &name.any, &name_bytes) == 0);
    *address = address_from_socket(&name.any);
    link_to(from, to);
    *address = real;
    int caller = accept(listener, NULL, NULL);
    DRIVE_UNTIL(poll(&(struct pollfd){caller, POLLIN, 0}, 1, 0) == 1);
    ssize_t bytes = recv(caller, request, capacity, 0);
    EXPECT(bytes > 0);
    unlink_from(from, to);
    close(caller);
    close(listener);
    return bytes;
}

START_TEST(tcp_outlasts_a_request_that_breaks_off)
{
    enum { GREETING_BYTES = 32 };
    transport_name = "tcp";
    struct node *a = nodes_open(2), *b = a + 1;
    char request[512];
    size_t bytes = overhear_request(a, b, request, sizeof request) - GREETING_BYTES;
    union socket_address name;
    socklen_t name_bytes = address_to_socket(first_address_of(b), &name);
    int caller = socket(name.any.sa_family, SOCK_STREAM, 0);
    EXPECT(connect(caller, &name.any, name_bytes) == 0);
    EXPECT_EQUAL(send(caller, request, bytes, 0), bytes);
    send_packet(a, b, 100, 0);
    settle();
    close(caller);
}
END_TEST

void add_provider_tests(TCase *tests)
{
    tcase_add_test(tests, shares_out_devices);
    tcase_add_loop_test(tests, keeps_to_the_named_devices, 0, 2);
    tcase_add_test(tests, lists_each_device_once);
    tcase_add_loop_test(tests, sets_the_traffic_class, 0, 2);
    tcase_add_test(tests, tells_how_to_get_a_vni);
    tcase_add_loop_test(tests, leaves_the_environment_as_it_was, 0, COUNT_OF(transports));
    tcase_add_loop_test(tests, packs_a_burst_into_few_frames, 0, COUNT_OF(transports));
    tcase_add_loop_test(tests, drains_the_data_of_a_cancelled_receive, 0, 2);
    tcase_add_loop_test(tests, fails_a_put_and_its_flush_at_a_stale_key, 1, COUNT_OF(transports));
    tcase_add_loop_test(tests, tcp_reports_a_closed_peer_after_its_last_packet, 0, 2);
    tcase_add_test(tests, tcp_names_the_address_that_refused);
    tcase_add_test(tests, tcp_links_again_after_a_disconnection);
    tcase_add_test(tests, tcp_reports_the_first_packet_that_it_holds_back);
    tcase_add_loop_test(tests, tcp_closes_cleanly_during_a_call, 0, 4);
    tcase_add_test(tests, tcp_outlasts_a_request_that_breaks_off);
}
