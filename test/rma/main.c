/* Memory, active messages and one-sided operations. support/ranks.h says how to choose jobs. */
#include "support/ranks.h"

#define ALL "memory active windows atomics grants "
#define LEFTOVERS "finalize_frees_what_was_left_open"
#define DEATH "operations_name_a_target_that_died"

static const struct job jobs[] = {
    {"alone", "a", .checks = ALL},
    {"pair", "aa", .checks = ALL "absent"},
    {"four", "aaaa", .checks = "active windows atomics", .settings = "receive_budget=1M"},
    {"leftovers", "aaa", .checks = LEFTOVERS, .without_world = true},
    {"death", "aaa", .checks = DEATH, .without_world = true},

    {"network-pair", "ab", .checks = ALL "absent", .tags = "quick"},
    {"network-mixed", "aab", .checks = "windows atomics grants", .tags = "quick"},
    {"network-cpu-atomics", "aab", .checks = "atomics", .settings = "nic_atomics=no"},
    {"network-leftovers", "aab", .checks = LEFTOVERS, .without_world = true},
    {"network-death", "abc", .checks = DEATH, .without_world = true},
};

int main(int argc, char **argv)
{
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
