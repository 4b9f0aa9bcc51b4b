/* The simulated processes, and the cores that they run on.
 *
 * A rank's clock runs ahead of the agenda while it works on its own. Before it looks at anything
 * that another rank can change, or changes anything that another can see, it lets the rest catch
 * up. So nothing is seen before the time at which it happened, nor missed after. */
#pragma once

#include "sim/job.h"

struct rank {
    int number;
    int local; /* its place among the ranks of its host */
    struct host *host;
    struct usage usage;
    double last_miss; /* when its last scattered read of shared memory ended */
    sinew_type reduced_type;
    sinew_op reducing_op;

    struct core *core;
    struct fiber *fiber;
    bool is_woken;
    bool has_ended;
    double alarm;
};

struct host {
    int size;
    struct rank *ranks[HOST_RANKS_MAX];
    double sends_until; /* its adapter is taken until then */
    double receives_until;
};

/* The library's hooks take no context, so one job runs at a time. */
extern struct simulation {
    const struct job *job;
    const struct machine *machine;
    struct rank *ranks;
    struct rank *running; /* NULL between ranks */
    uint64_t random;
} sim;

/* Runs `body` as each rank, until all have ended. */
void ranks_run(const struct job *job, void (*body)(void));

/* These concern the running rank. */
void rank_spend(double time);
void rank_let_others_catch_up(void);
void rank_set_alarm(double time);
/* Gives up the core until the rank is woken. A wake since the last sleep counts. */
void rank_sleep(void);

/* From an event, or from a rank that the others have caught up with. */
void rank_wake(struct rank *rank);

/* In a disorderly job, true once in `times` calls on average. */
bool disorder_strikes(unsigned times);

/* In a disorderly job, mostly a few latencies and sometimes very many. Otherwise 0. */
double disorder_delay(void);
