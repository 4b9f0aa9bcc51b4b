/* Under a cgroup's CPU limit, what a waiting rank burns is taken from those that compute. Needs the
 * cgroup that scripts/test-verbs makes in rxe-guest, whose folder is TEST_CGROUP. */
#include "support/ranks.h"

#include <stdio.h>
#include <stdlib.h>

enum { QUICK_ROUNDS = 100 };

#define WORK (300 * MILLISECOND)

static FILE *open_control(const char *name, const char *mode)
{
    char path[256];
    EXPECT(getenv("TEST_CGROUP"));
    snprintf(path, sizeof path, "%s/%s", getenv("TEST_CGROUP"), name);
    FILE *file = fopen(path, mode);
    EXPECT_THAT(file, "cannot open %s", path);
    return file;
}

static long times_throttled(void)
{
    static const char name[] = "nr_throttled";
    char line[128];
    FILE *file = open_control("cpu.stat", "r");
    do EXPECT(fgets(line, sizeof line, file));
    while (strncmp(line, name, strlen(name)) != 0);
    fclose(file);
    return strtol(line + strlen(name), NULL, 10);
}

static int64_t processor_time(void)
{
    struct timespec time;
    EXPECT_OK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time));
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void sum_ranks(int round)
{
    int sum = round + rank;
    EXPECT_OK(sinew_allreduce(world, SINEW_IN_PLACE, &sum, 1, SINEW_INT32, SINEW_SUM, NULL));
    EXPECT_EQUAL(sum, round * ranks + ranks * (ranks - 1) / 2);
}

ON_RANKS(leaves_the_quota_to_the_rank_that_computes)
{
    FILE *members = open_control("cgroup.procs", "w");
    EXPECT(fputs("0", members) >= 0 && fclose(members) == 0);
    for (int round = 0; round < QUICK_ROUNDS; round++) sum_ranks(round);

    long throttled = times_throttled();
    int64_t start = processor_time();
    while (rank == 0 && processor_time() - start < WORK) continue;
    sum_ranks(0);
    int64_t burnt = processor_time() - start;
    EXPECT(times_throttled() > throttled);
    /* A rank that spun would have used as much as the one that worked. */
    EXPECT_THAT(rank == 0 || burnt < WORK / 2, "waiting took %d ms of the processor",
                (int)(burnt / MILLISECOND));
}

int main(int argc, char **argv)
{
    static const struct job jobs[] = {{"quota", .hosts = "aa"}, {"network-quota", .hosts = "ab"}};
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
