/* Lost ranks, aborts, cancellation and refused resources. support/ranks.h says how to choose among
 * these jobs, and soak.c how to make its runs longer. */
#include "support/ranks.h"

#define REQUESTS "cancel abort explain"

static const struct job jobs[] = {
    {"requests", "aaa", .checks = REQUESTS},
    {"losses", "aaaaaa", .checks = "losses endings", .without_world = true},
    {"refusals", "aaa", .checks = "refusals", .without_world = true},
    {"unmatched", "aaa", .checks = "bounds_memory_under_ten_million_messages"},
    {"crowd", "aaaaaaaaaaaaaaaa", .checks = "shares_one_core_without_spinning"},
    {"soak", "aaaaaaaa", .checks = "soak", .without_world = true},

    {"network-requests", "abc", .checks = REQUESTS, .tags = "quick"},
    {"network-relays", "aab", .checks = "relays"},
    {"network-losses", "abcdef", .checks = "losses endings", .without_world = true},
    {"network-refusals", "aab",
     .checks = "works_or_explains_with_few_descriptors "
               "loses_a_sender_whose_first_message_it_had_no_memory_for",
     .without_world = true},
    {"network-small-soak", "abcc", .checks = "soak", .without_world = true},
    {"network-soak", "aabbbcdd", .checks = "soak", .without_world = true},
};

int main(int argc, char **argv)
{
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
