/* Communicators and collectives. support/ranks.h says how to choose among these jobs. */
#include "support/ranks.h"

static const struct job jobs[] = {
    {"communicators", "aaaaa", .checks = "communicators"},
    {"network-communicators", "abab", .checks = "communicators"},
};

int main(int argc, char **argv)
{
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
