/* Lets a job be started again and again, with ranks that die: each rank forks a child for each
 * life, and never joins the job itself. For jobs that are `without_world`. */
#pragma once

#include "support/ranks.h"

/* Returns what the life returned, from 0 to 50, or KILLED. Any other end fails the test. */
enum { KILLED = -1 };
int live(int (*life)(void));

/* A check that is one life, which the `victims`, a bit for each rank, must not survive. */
#define ON_LIVES(name, victims)                                                                    \
    static void life_##name(void);                                                                 \
    static int whole_life_##name(void)                                                             \
    {                                                                                              \
        world = world_open(this_job->settings);                                                    \
        life_##name();                                                                             \
        EXPECT_OK(sinew_finalize(world));                                                          \
        return 0;                                                                                  \
    }                                                                                              \
    ON_RANKS(name)                                                                                 \
    {                                                                                              \
        EXPECT_EQUAL(live(whole_life_##name), (victims) >> rank & 1 ? KILLED : 0);                 \
    }                                                                                              \
    static void life_##name(void)

/* All ranks call these. `victim` returns, or dies, once they all have. Unlike a barrier, it leaves
 * nothing under way that the death could fail. */
void report_to(int victim);
void kill_rank(int victim);

/* A way round Sinew, by which a rank stays out of it until another lets it go on. All ranks call
 * the first, which gives the process of `sleeper`. */
pid_t prepare_absence(int sleeper);
void stay_away(void);
void call_back(pid_t sleeper);
