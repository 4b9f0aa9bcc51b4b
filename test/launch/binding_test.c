/* sinew-run's shares of a machine with two packages of four cores, each with two threads. */
#include "run/binding.h"
#include "support/testing.h"

static const struct {
    int ranks;
    const char *shares;
} cases[] = {
    {1, "0-15 "},
    {2, "0-7 8-15 "},
    {3, "0-3 4-7 10-13 "},
    {5, "0-1 2-3 6-7 8-9 12-13 "},
    {8, "0-1 2-3 4-5 6-7 8-9 10-11 12-13 14-15 "},
    {9, "0 1 3 5 7 8 10 12 14 "},
    {20, "0 0 1 2 3 4 4 5 6 7 8 8 9 10 11 12 12 13 14 15 "},
};

START_TEST(ranks_get_even_shares)
{
    hwloc_topology_t topology = NULL;
    EXPECT_OK(hwloc_topology_init(&topology));
    EXPECT_OK(hwloc_topology_set_synthetic(topology, "package:2 core:4 pu:2"));
    EXPECT_OK(hwloc_topology_load(topology));
    char shares[256] = "";
    char *end = shares;
    for (int rank = 0; rank < cases[_i].ranks; rank++) {
        hwloc_cpuset_t share = binding_share(topology, rank, cases[_i].ranks);
        end += hwloc_bitmap_list_snprintf(end, (size_t)(shares + sizeof shares - end), share);
        *end++ = ' ';
        hwloc_bitmap_free(share);
    }
    ck_assert_str_eq(shares, cases[_i].shares);
    hwloc_topology_destroy(topology);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("binding");
    TCase *shares = tcase_create("shares");
    tcase_set_timeout(shares, 60);
    tcase_add_loop_test(shares, ranks_get_even_shares, 0, COUNT_OF(cases));
    suite_add_tcase(suite, shares);
    return testing_run(srunner_create(suite));
}
