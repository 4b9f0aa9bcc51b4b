/* The public API, through sinew.h alone. support/ranks.h says how to choose among these jobs. */
#include "support/ranks.h"

#define MESSAGES "tagged requests arguments "
#define COLLECTIVES "alltoallv collectives "
#define EVERYDAY MESSAGES COLLECTIVES "threads "
#define TIGHT "arena_size=64K alltoallv=auto:window=1 receive_budget=1M"

static const struct job jobs[] = {
    {"alone", "a", .checks = EVERYDAY "settings"},
    {"pair", "aa", .checks = EVERYDAY "matching huge"},
    {"three", "aaa", .checks = EVERYDAY "flood"},
    {"four", "aaaa", .checks = COLLECTIVES},
    {"five", "aaaaa", .checks = MESSAGES COLLECTIVES, .settings = TIGHT},
    {"six", "aaaaaa", .checks = "collectives"},
    {"seven", "aaaaaaa", .checks = "collectives"},
    {"eight", "aaaaaaaa", .checks = "collectives"},
    {"nine", "aaaaaaaaa", .checks = COLLECTIVES},
    {"crowd", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", .checks = "footprint"},
    {"lifecycle", "aaa", .checks = "lifecycle", .without_world = true},
    {"death", "aaa", .checks = "death", .without_world = true},

    {"network-quick", "ab", .checks = MESSAGES COLLECTIVES, .tags = "quick"},
    {"network-volume", "ab", .checks = "matching huge threads"},
    {"network-only", "aaa", .checks = COLLECTIVES "flood", .without_shm = true},
    {"network-uneven", "aab", .checks = EVERYDAY, .tags = "quick"},
    {"network-interleaved", "ababc", .checks = "tagged " COLLECTIVES, .settings = TIGHT},
    {"network-lifecycle", "aab", .checks = "lifecycle", .without_world = true},
    {"network-death", "abc", .checks = "death", .without_world = true},
};

int main(int argc, char **argv)
{
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
