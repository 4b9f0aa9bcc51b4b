/* Living in someone else's process: queues, services, fork and signals. */
#include "support/ranks.h"

static const struct job jobs[] = {
    {"alone", "a", .checks = "queues"},
    {"pair", "aa", .checks = "queues", .settings = "progress_thread=no"},
    {"network-uneven", "aab", .checks = "queues", .tags = "quick"},
};

int main(int argc, char **argv)
{
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
