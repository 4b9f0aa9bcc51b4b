/* Which port, GID and partition are chosen, on devices that exist only in this file. */
#include "support/testing.h"
#include "transport/verbs/port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

enum { TABLE = 8, HDR = 64, EDR = 32, FOUR_LANES = 2 };

struct described {
    struct ibv_device device;
    struct ibv_port_attr port;
    struct {
        const char *address;
        enum ibv_gid_type type;
        const char *interface;
    } gids[TABLE];
    uint16_t partitions[TABLE];
};

#define PORT(layer, speed)                                                                         \
    {                                                                                              \
        .state = IBV_PORT_ACTIVE, .active_mtu = IBV_MTU_4096, .link_layer = (layer),               \
        .active_width = FOUR_LANES, .active_speed = (speed), .gid_tbl_len = TABLE,                 \
        .pkey_tbl_len = TABLE, .lid = 7                                                            \
    }

static const struct described infiniband = {{.name = "ib0"},
                                            PORT(IBV_LINK_LAYER_INFINIBAND, EDR),
                                            {{"fe80::1", IBV_GID_TYPE_IB, NULL}},
                                            {0x7fff, 0x8000, 0x8001, 0x8002}};

static const struct described roce = {{.name = "roce0"},
                                      PORT(IBV_LINK_LAYER_ETHERNET, HDR),
                                      {{"fe80::2", IBV_GID_TYPE_ROCE_V1, NULL},
                                       {"fe80::2", IBV_GID_TYPE_ROCE_V2, NULL},
                                       {NULL, 0, NULL},
                                       {"2001:db8::2", IBV_GID_TYPE_ROCE_V2, "lo"},
                                       {"::ffff:192.0.2.2", IBV_GID_TYPE_ROCE_V1, NULL},
                                       {"::ffff:192.0.2.2", IBV_GID_TYPE_ROCE_V2, NULL}},
                                      {0xffff}};

static struct described machine[RAILS_MAX];
static int device_count, open_contexts;

/* ---- In place of libibverbs ------------------------------------------------------------------ */

static const struct described *described(const struct ibv_context *context)
{
    return (const struct described *)context->device;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    static struct ibv_device *list[RAILS_MAX];
    for (int i = 0; i < device_count; i++) list[i] = &machine[i].device;
    *num_devices = device_count;
    return device_count ? list : NULL;
}

void ibv_free_device_list(struct ibv_device **list)
{
    (void)list;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = allocate(sizeof *context);
    context->device = device;
    open_contexts++;
    return context;
}

int ibv_close_device(struct ibv_context *context)
{
    free(context);
    open_contexts--;
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    (void)context;
    *device_attr = (struct ibv_device_attr){.phys_port_cnt = 1};
    return 0;
}

int(ibv_query_port)(struct ibv_context *context, uint8_t port_num,
                    struct _compat_ibv_port_attr *port_attr)
{
    *(struct ibv_port_attr *)port_attr = described(context)->port;
    return port_num == 1 ? 0 : EINVAL;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    (void)port_num, (void)flags, (void)entry_size;
    __auto_type gid = described(context)->gids[gid_index];
    if (!gid.address) return ENODATA;
    *entry = (struct ibv_gid_entry){
        .gid_type = gid.type, .ndev_ifindex = gid.interface ? if_nametoindex(gid.interface) : 0};
    inet_pton(AF_INET6, gid.address, &entry->gid);
    return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    (void)port_num;
    *pkey = htons(described(context)->partitions[index]);
    return 0;
}

/* ---- Tests ----------------------------------------------------------------------------------- */

static struct port ports[RAILS_MAX];
static int port_count;

static const char *no_objection(const struct port *port)
{
    (void)port;
    return NULL;
}

static struct described *install(const struct described *device)
{
    machine[device_count] = *device;
    return &machine[device_count++];
}

static void close_ports(void)
{
    ports_close(ports, port_count);
    port_count = 0;
    EXPECT_EQUAL(open_contexts, 0);
}

/* Returns how many ports were opened, or an error. */
static int open_with(const char *name, const char *value, int host_rank)
{
    static struct settings settings;
    sinew_config *config = NULL;
    close_ports();
    EXPECT_OK(sinew_config_create(&config));
    EXPECT_OK(sinew_config_set(config, name, value));
    EXPECT_OK(settings_load(config, &settings));
    sinew_config_free(config);
    struct transport_params params = {.settings = &settings, .host_rank = host_rank};
    int result = ports_open(&params, no_objection, ports);
    port_count = result < 0 ? 0 : result;
    return result;
}

static void expect_message(const char *part)
{
    EXPECT_THAT(strstr(sinew_last_error(), part), "the error is \"%s\"", sinew_last_error());
}

START_TEST(says_why_there_is_no_port)
{
    EXPECT_EQUAL(open_with("devices", "", 0), SINEW_ERR_UNSUPPORTED);
    expect_message("no RDMA device");
    install(&infiniband)->port.state = IBV_PORT_DOWN;
    install(&roce);
    EXPECT_EQUAL(open_with("devices", "ib0", 0), SINEW_ERR_UNSUPPORTED);
    expect_message("ib0:1 is not active; roce0:1 is left out by SINEW_DEVICES");
}

START_TEST(picks_the_best_gid)
{
    static const struct {
        const char *name, *value;
        int index, version;
    } cases[] = {{"devices", "", 5, 2},
                 {"devices", "roce0:1", 5, 2},
                 {"devices", "lo", 3, 2},
                 {"roce_version", "1", 4, 1},
                 {"gid_index", "0", 0, 1}};
    install(&roce);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        EXPECT_EQUAL(open_with(cases[i].name, cases[i].value, 0), 1);
        EXPECT_EQUAL(port_route(ports, &ports->address).grh.sgid_index, cases[i].index);
        EXPECT_EQUAL(ports->address.roce_version, cases[i].version);
    }
}

START_TEST(picks_a_full_partition)
{
    install(&infiniband);
    EXPECT_EQUAL(open_with("partition_key", "", 0), 1);
    EXPECT_EQUAL(ports->pkey_index, 2);
    EXPECT_EQUAL(open_with("partition_key", _i ? "0x8002" : "2", 0), 1);
    EXPECT_EQUAL(ports->pkey_index, 3);
}

START_TEST(routes_on_infiniband)
{
    struct described *device = install(&infiniband);
    EXPECT_EQUAL(open_with("service_level", "3", 0), 1);
    struct port_address remote = ports->address;
    remote.lid = 9;
    struct ibv_ah_attr route = port_route(ports, &remote);
    EXPECT(route.dlid == 9 && route.sl == 3 && route.port_num == 1 && !route.is_global);

    remote.gid[7] = 1; /* another subnet */
    EXPECT(port_route(ports, &remote).is_global);

    device->port.flags = IBV_QPF_GRH_REQUIRED;
    EXPECT_EQUAL(open_with("devices", "", 0), 1);
    EXPECT(port_route(ports, &ports->address).is_global);
}

START_TEST(routes_on_roce)
{
    install(&roce);
    EXPECT_EQUAL(open_with("traffic_class", "106", 0), 1);
    struct ibv_ah_attr route = port_route(ports, &ports->address);
    EXPECT(route.is_global && route.grh.traffic_class == 106 && route.grh.hop_limit > 1);

    struct port_address remote = ports->address;
    EXPECT_OK(port_check_remote(ports, &remote));
    remote.roce_version = 1;
    EXPECT_EQUAL(port_check_remote(ports, &remote), SINEW_ERR_TRANSPORT);
    expect_message("uses RoCE v2 and the peer RoCE v1");
}

START_TEST(names_the_choices_for_a_bad_setting)
{
    static const char *const cases[][3] = {{"gid_index", "2", "on roce0:1 are 0, 1, 3, 4, 5"},
                                           {"gid_index", "best", "are 0, 1, 3, 4, 5"},
                                           {"roce_version", "3", "1 and 2"},
                                           {"partition_key", "0x8001", "are 0xffff"},
                                           {"partition_key", "-1", "are 0xffff"},
                                           {"service_level", "16", "0 to 15"},
                                           {"traffic_class", "256", "0 to 255"},
                                           {"traffic_class", "bulk_data", "0 to 255"}};
    install(&roce);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        EXPECT_EQUAL(open_with(cases[i][0], cases[i][1], 0), SINEW_ERR_SETTING);
        expect_message(cases[i][2]);
    }
}

START_TEST(uses_only_the_best_kind_of_port)
{
    install(&roce);
    install(&infiniband);
    for (int i = 1; i <= 2; i++) {
        struct described *faster = install(&infiniband);
        snprintf(faster->device.name, sizeof faster->device.name, "fast%d", i);
        faster->port.active_speed = HDR;
    }
    EXPECT_EQUAL(open_with("rails", "4", 0), 2);
    ck_assert_str_eq(ports[0].name, "fast1:1");
    ck_assert_str_eq(ports[1].name, "fast2:1");
    EXPECT_EQUAL(open_with("rails", "1", 1), 1);
    ck_assert_str_eq(ports[0].name, "fast2:1");
    EXPECT_EQUAL(open_with("devices", "ib0,fast1", 0), 2);
}

int main(void)
{
    unsetenv("SINEW_DEVICES");
    TCase *tests = tcase_create("addressing");
    tcase_set_timeout(tests, 60);
    tcase_add_checked_fixture(tests, NULL, close_ports);
    tcase_add_test(tests, says_why_there_is_no_port);
    tcase_add_test(tests, picks_the_best_gid);
    tcase_add_loop_test(tests, picks_a_full_partition, 0, 2);
    tcase_add_test(tests, routes_on_infiniband);
    tcase_add_test(tests, routes_on_roce);
    tcase_add_test(tests, names_the_choices_for_a_bad_setting);
    tcase_add_test(tests, uses_only_the_best_kind_of_port);
    Suite *suite = suite_create("verbs");
    suite_add_tcase(suite, tests);
    return testing_run(srunner_create(suite));
}
