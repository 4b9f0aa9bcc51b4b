#include "sim/ranks.h"

#include "sim/events.h"
#include "sim/fiber.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>

/* Ranks that share a core take turns in a fixed order, as they do when each yields. */
struct core {
    double clock;
    int turn;  /* the rank whose turn it is */
    int woken; /* how many of its ranks */
    bool is_taken;
    bool is_asleep;
};

struct simulation sim;
static int core_count;
static void (*rank_body)(void);

static void pass_on(struct core *core);

static void take_wake(struct rank *rank)
{
    rank->core->woken -= rank->is_woken;
    rank->is_woken = false;
}

static void run_core(void *subject)
{
    struct core *core = subject;
    struct rank *rank = &sim.ranks[core->turn];
    if (!core->is_taken && !rank->is_woken) {
        pass_on(core);
        return;
    }
    if (!core->is_taken) take_wake(rank);
    sim.running = rank;
    core->is_taken = false;
    fiber_resume(rank->fiber);
    sim.running = NULL;
    if (rank->has_ended) take_wake(rank);
    if (core->is_taken)
        event_at(core->clock, run_core, core);
    else
        pass_on(core);
}

static void pass_on(struct core *core)
{
    core->is_asleep = !core->woken;
    if (core->is_asleep) return;
    int next = core->turn + core_count;
    if (next >= sim.job->size) next %= core_count;
    if (next != core->turn) core->clock += sim.machine->turn;
    core->turn = next;
    event_at(core->clock, run_core, core);
}

static void pause_rank(bool keeps_core)
{
    sim.running->core->is_taken = keeps_core;
    fiber_pause();
}

void rank_wake(struct rank *rank)
{
    struct core *core = rank->core;
    if (rank->is_woken || rank->has_ended) return;
    rank->is_woken = true;
    core->woken++;
    if (!core->is_asleep) return;
    core->clock = fmax(core->clock, events_now());
    pass_on(core);
}

void rank_sleep(void)
{
    pause_rank(false);
}

void rank_spend(double time)
{
    sim.running->core->clock += time;
}

void rank_let_others_catch_up(void)
{
    if (disorder_strikes(256)) rank_spend(disorder_delay());
    if (!events_skip_to(job_time())) pause_rank(true);
}

static void ring_alarm(void *rank)
{
    rank_wake(rank);
}

void rank_set_alarm(double time)
{
    if (time != sim.running->alarm) event_at(fmax(time, job_time()), ring_alarm, sim.running);
    sim.running->alarm = time;
}

double job_time(void)
{
    return sim.running->core->clock;
}

int job_processors(void)
{
    return core_count;
}

struct usage *job_usage(void)
{
    return &sim.running->usage;
}

bool disorder_strikes(unsigned times)
{
    return sim.job->is_disorderly && random_below(&sim.random, times) == 0;
}

double disorder_delay(void)
{
    if (!sim.job->is_disorderly) return 0;
    double latencies = disorder_strikes(16) ? 64 : 4;
    return latencies * sim.machine->latency * (double)random_below(&sim.random, 1024) / 1024;
}

static void live(void)
{
    rank_body();
    sim.running->has_ended = true;
}

static void place_rank(struct rank *rank, struct host *host)
{
    EXPECT_THAT(host->size < HOST_RANKS_MAX, "a host can have at most %d ranks", HOST_RANKS_MAX);
    rank->host = host;
    rank->local = host->size;
    host->ranks[host->size++] = rank;
}

void ranks_run(const struct job *job, void (*body)(void))
{
    core_count = job->machine.cores ? (int)min_size(job->machine.cores, job->size) : job->size;
    rank_body = body;
    struct core *cores = allocate(core_count * sizeof *cores);
    struct host *hosts = allocate(job->size * sizeof *hosts);
    struct rank *ranks = allocate(job->size * sizeof *ranks);
    sim = (struct simulation){job, &job->machine, ranks, .random = job->seed};
    for (int i = 0; i < core_count; i++) cores[i] = (struct core){.turn = i, .is_asleep = true};
    for (int i = 0; i < job->size; i++) {
        ranks[i] =
            (struct rank){.number = i, .core = &cores[i % core_count], .fiber = fiber_create(live)};
        place_rank(&ranks[i], &hosts[job->host_of[i]]);
        rank_wake(&ranks[i]);
    }
    events_run();
    for (int i = 0; i < job->size; i++) {
        EXPECT_THAT(ranks[i].has_ended, "deadlock: rank %d waits, and nothing more can happen", i);
        fiber_destroy(ranks[i].fiber);
    }
    free(ranks);
    free(hosts);
    free(cores);
}
