/* Streams and flows. support/ranks.h says how to choose jobs. */
#include "support/ranks.h"

#define ALL "messages puts flows "
#define LEAVING "a_rank_that_leaves_fails_its_streams finalize_frees_what_was_left_open"
#define DEATH "a_rank_that_dies_fails_its_streams"

static const struct job jobs[] = {
    {"alone", "a", .checks = "fifo " ALL},
    {"pair", "aa", .checks = "fifo " ALL},
    {"four", "aaaa", .checks = ALL},
    {"leaving", "aa", .checks = LEAVING, .without_world = true},
    {"death", "aaa", .checks = DEATH, .without_world = true},

    {"network-pair", "ab", .checks = ALL, .tags = "quick"},
    {"network-mixed", "abcbc", .checks = "flows", .settings = "statistics=count"},
    {"network-leaving", "ab", .checks = LEAVING, .without_world = true},
    {"network-death", "abc", .checks = DEATH, .without_world = true},
};

int main(int argc, char **argv)
{
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
