/* Communicators and collectives. support/ranks.h says how to choose among these jobs. */
#include "support/ranks.h"

#define RESULTS "results arithmetic "
#define TEN "aaaaaaaaaa"

/* Makes the model choose chains, rings, halving and direct blocks even for little data. */
#define SLOW_LINKS "network_latency=1 network_overhead=1 network_bandwidth=1M"

static const struct job jobs[] = {
    {"alone", "a", .checks = RESULTS},
    {"pair", "aa", .checks = RESULTS},
    {"seven", "aaaaaaa", .checks = RESULTS},
    {"large-host", TEN TEN TEN "aaaaa",
     .checks = "takes_any_size gives_the_same_bits_whatever_the_timing_and_algorithm"},
    {"in-messages", "aaaaaa", .checks = "results", .settings = "arena_size=0"},
    {"disputes", "aaa", .checks = "disputes"},
    {"communicators", "aaaaa", .checks = "communicators"},

    {"network-quick", "aab", .checks = "results", .tags = "quick"},
    {"network-in-order", "aabbbcde", .checks = RESULTS},
    {"network-interleaved", "abacbd", .checks = RESULTS, .settings = SLOW_LINKS},
    {"network-slow", "abbcdef", .checks = "takes_any_size", .settings = SLOW_LINKS " arena_size=0"},
    {"network-disputes", "aabc", .checks = "disputes"},
    {"network-communicators", "abab", .checks = "communicators"},
};

int main(int argc, char **argv)
{
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
