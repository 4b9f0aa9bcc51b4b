/* The all-to-all's algorithms and forms. support/ranks.h says how to choose among these jobs. */
#include "support/ranks.h"

#define ONE_OF_EACH "defaults pairwise bruck parlogna_radix_2 parlinna_coalesced async "
#define RELAYING                                                                                   \
    "auto_in_steps auto_in_wider_steps auto_in_tiny_memory parlogna_radix_3 parlinna_staggered "

#define OWN_CONTEXTS .without_world = true

static const struct job jobs[] = {
    {"alone", "a", .checks = "algorithms background", OWN_CONTEXTS},
    {"seven", "aaaaaaa", .checks = "algorithms background", OWN_CONTEXTS},
    {"mistakes", "aaa", .checks = "mistakes"},
    {"loans", "aaa", .checks = "loans"},
    {"absence", "aaaaa", .checks = "absence", OWN_CONTEXTS},

    {"network-quick", "aab", .checks = "defaults async", .tags = "quick", OWN_CONTEXTS},
    {"network-interleaved", "abacb", .checks = "algorithms background", OWN_CONTEXTS},
    {"network-many-hosts", "abcdeaa", .checks = RELAYING, OWN_CONTEXTS},
    {"network-only", "aaa", .checks = ONE_OF_EACH, .without_shm = true, OWN_CONTEXTS},
    {"network-scratch", "aaabc", .checks = "scratch", OWN_CONTEXTS},
    {"network-absence", "abacd", .checks = "absence", OWN_CONTEXTS},
};

int main(int argc, char **argv)
{
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
