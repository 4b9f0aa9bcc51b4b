/* Runs checks on every rank of a job. A program lists its jobs, and each is one Check test that
 * starts the program again under sinew-run.
 *
 *     ON_RANKS(agrees)
 *     {
 *         EXPECT_OK(sinew_barrier(world, NULL));
 *     }
 *
 *     int main(int argc, char **argv)
 *     {
 *         static const struct job jobs[] = {{"pair", .hosts = "aa"}, {"mixed", .hosts = "aab"}};
 *         return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
 *     }
 *
 *   TEST_NETWORK      the transport between pretend hosts; tcp by default
 *   TEST_CHECKS       run only the checks, or the files of checks, in this list
 *   CK_RUN_CASE       run only this job
 *   CK_INCLUDE_TAGS   run only the jobs with one of these tags; each has "local" or "network" too
 */
#pragma once

#include "support/testing.h"

#include <sinew.h>

struct job {
    const char *name;
    const char *hosts;  /* a letter for each rank, naming its pretend host */
    const char *checks; /* names of checks, or of their files without ".c"; NULL for all */
    const char *tags;
    const char *settings; /* as for world_open */
    bool without_shm;     /* even the ranks of one host use the network */
    bool without_world;   /* the checks open their own contexts */
};

int run_jobs(int argc, char **argv, const struct job *jobs, size_t count);

/* For the checks. They share `world`, and must leave no message in it. */
extern const struct job *this_job;
extern sinew_comm *world;
extern int rank, ranks;
extern int next, previous; /* round a ring */

bool job_uses_network(void);

/* Opens another context on all ranks. `settings` is like "arena_size=64K rails=1", or NULL. */
sinew_comm *world_open(const char *settings);

/* sinew_last_error() must hold the formatted text, and not as part of a longer number. */
#define EXPECT_MENTION(...) expect_mention(__FILE__, __LINE__, __VA_ARGS__)
#define EXPECT_ERROR(call, code, ...) (EXPECT_EQUAL(call, code), EXPECT_MENTION(__VA_ARGS__))
void expect_mention(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);

/* All ranks call it, and stay on the core of rank 0 for good. */
void crowd_onto_one_core(void);

/* A line of /proc/self/status, such as "RssAnon", in bytes. */
size_t memory_in_use(const char *kind);

struct rank_check {
    const char *name;
    const char *file;
    int line;
    void (*run)(void);
    struct rank_check *later;
};

void register_check(struct rank_check *check);

/* A file's checks run in the order written. */
#define ON_RANKS(name)                                                                             \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static struct rank_check check = {#name, __FILE__, __LINE__, name, NULL};                  \
        register_check(&check);                                                                    \
    }                                                                                              \
    static void name(void)
