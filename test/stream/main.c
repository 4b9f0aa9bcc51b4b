/* Streams and flows. support/ranks.h says how to choose jobs. */
#include "support/ranks.h"

#define ALL "messages puts flows collectives "
#define LEAVING "a_rank_that_leaves_fails_its_streams finalize_frees_what_was_left_open"
#define DEATH "a_rank_that_dies_fails_its_streams"

static const struct job jobs[] = {
    {"alone", "a", .checks = "fifo waits " ALL},
    {"pair", "aa", .checks = "fifo " ALL},
    {"four", "aaaa", .checks = ALL},
    {"overlapping", "aaa",
     .checks =
         "later_collectives_keep_their_place each_collective_gives_what_the_ordinary_one_does",
     .settings = "alltoallv=async"},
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
