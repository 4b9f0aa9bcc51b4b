/* The choice of adapter, on a described machine. */
#include "support/testing.h"
#include "topo/nic.h"

enum { NICS = 4, UNBOUND = 0xf, FIRST_SOCKET = 0x1, SECOND_SOCKET = 0x8 };

static hwloc_topology_t machine;

static void load_machine(void)
{
    hwloc_topology_init(&machine);
    hwloc_topology_set_io_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    ck_assert_int_eq(hwloc_topology_set_xml(machine, MACHINE_FILE), 0);
    ck_assert_int_eq(hwloc_topology_load(machine), 0);
}

static void free_machine(void)
{
    hwloc_topology_destroy(machine);
}

/* The adapters' numbers, best first. */
static const char *order_for(unsigned long cores, int host_rank)
{
    static char order[NICS + 2];
    struct nic nics[NICS + 1] = {{.name = "mlx5_0", .device = "0"},
                                 {.pci = "0000:02:00.0", .device = "1"},
                                 {.name = "mlx5_2", .device = "2"},
                                 {.name = "other", .pci = "0000:04:00.0", .device = "3"},
                                 {.name = "unknown", .device = "?"}};
    size_t count = cores == UNBOUND ? NICS : NICS + 1;
    hwloc_cpuset_t binding = hwloc_bitmap_alloc();
    hwloc_bitmap_from_ulong(binding, cores);
    nics_sort_on(machine, binding, nics, count, host_rank);
    hwloc_bitmap_free(binding);
    for (size_t i = 0; i < count; i++) order[i] = *(char *)nics[i].device;
    order[count] = '\0';
    return order;
}

START_TEST(the_own_socket_comes_first)
{
    ck_assert_str_eq(order_for(FIRST_SOCKET, 0), "0123?");
    ck_assert_str_eq(order_for(SECOND_SOCKET, 0), "2301?");
}

START_TEST(unbound_ranks_take_turns)
{
    static const char *const expected[] = {"0123", "1230", "2301", "3012"};
    for (int rank = 0; rank < NICS; rank++)
        ck_assert_str_eq(order_for(UNBOUND, rank), expected[rank]);
}

START_TEST(ranks_that_alternate_between_sockets_still_share)
{
    ck_assert_int_eq(*order_for(FIRST_SOCKET, 0), '0');
    ck_assert_int_eq(*order_for(SECOND_SOCKET, 1), '3');
    ck_assert_int_eq(*order_for(FIRST_SOCKET, 2), '1');
    ck_assert_int_eq(*order_for(SECOND_SOCKET, 3), '2');
}

START_TEST(adapters_that_this_machine_lacks_are_shared_too)
{
    struct nic nics[] = {{.name = "absent0"}, {.name = "absent1"}};
    nics_sort(nics, 2, 1);
    ck_assert_str_eq(nics[0].name, "absent1");
    ck_assert_str_eq(nics[1].name, "absent0");
}

int main(void)
{
    TCase *tests = tcase_create("nic");
    tcase_set_timeout(tests, 60);
    tcase_add_checked_fixture(tests, load_machine, free_machine);
    tcase_add_test(tests, the_own_socket_comes_first);
    tcase_add_test(tests, unbound_ranks_take_turns);
    tcase_add_test(tests, ranks_that_alternate_between_sockets_still_share);
    tcase_add_test(tests, adapters_that_this_machine_lacks_are_shared_too);
    Suite *suite = suite_create("topo");
    suite_add_tcase(suite, tests);
    return testing_run(srunner_create(suite));
}
