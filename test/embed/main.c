/* Living in someone else's process: queues, services, strangers, fork and signals. */
#include "embed/client.h"
#include "support/ranks.h"

#include <string.h>

static const struct job jobs[] = {
    {"alone", "a", .checks = "queues"},
    {"pair", "aa", .checks = "queues", .settings = "progress_thread=no"},
    {"process", "aa", .checks = "process strangers"},
    {"service", "a", .checks = "services", .without_world = true},
    {"network-uneven", "aab", .checks = "queues process", .tags = "quick"},
    {"absent", "aa", .checks = "absence", .without_world = true},
    {"network-absent", "ab", .checks = "absence", .without_world = true},
    {"network-strangers", "ab", .checks = "strangers"},
    {"network-service", "a", .checks = "services", .without_shm = true, .without_world = true},
};

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[0], "client") == 0) return run_client(argv[1], argv[2]);
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
