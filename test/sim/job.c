/* The life of a simulated rank, and what stands in for its launcher and its waiting. */
#include "boot/boot.h"
#include "core/comm.h"
#include "core/idle.h"
#include "core/progress.h"
#include "core/service.h"
#include "sim/events.h"
#include "sim/memory.h"
#include "sim/provider.h"
#include "sim/ranks.h"
#include "support/testing.h"
#include "transport/catalog.h"

#include <stdio.h>
#include <stdlib.h>

/* A turn of progress that finds nothing. */
#define EMPTY_TURN 10.0

/* The linker sends the library's calls here. */
__typeof__(boot_join) __wrap_boot_join;
__typeof__(catalog_open) __wrap_catalog_open;
__typeof__(idle) __wrap_idle;
__typeof__(service_hold_near_network) __wrap_service_hold_near_network;

static struct meetings {
    unsigned held;
    int arrived; /* for the next */
    double time; /* of the last */
    /* No rank can be two meetings ahead of another. */
    char *gathered[2];
} meetings;

/* Returns the meeting's number. */
static unsigned arrive(void)
{
    rank_let_others_catch_up();
    if (++meetings.arrived < sim.job->size) return meetings.held;
    meetings.arrived = 0;
    meetings.time = events_now();
    for (int i = 0; i < sim.job->size; i++) rank_wake(&sim.ranks[i]);
    return meetings.held++;
}

static bool is_over(void *meeting)
{
    return meetings.held > *(unsigned *)meeting;
}

double job_meet(sinew_comm *world)
{
    unsigned meeting = arrive();
    context_enter(world->context);
    progress_until(world->context, is_over, &meeting, SINEW_FOREVER);
    context_leave(world->context);
    return meetings.time;
}

static int allgather(struct boot *boot, const void *mine, void *all, size_t bytes)
{
    char **gathered = &meetings.gathered[meetings.held % 2];
    EXPECT((*gathered = reallocarray(*gathered, boot->size, bytes)));
    memcpy(*gathered + boot->rank * bytes, mine, bytes);
    for (unsigned meeting = arrive(); !is_over(&meeting);) rank_sleep();
    if (all) memcpy(all, *gathered, boot->size * bytes);
    return SINEW_OK;
}

static int barrier(struct boot *boot, void (*meanwhile)(void *user), void *user)
{
    (void)boot;
    for (unsigned meeting = arrive(); !is_over(&meeting);) meanwhile(user);
    return SINEW_OK;
}

static void leave(struct boot *boot)
{
    free(boot);
}

int __wrap_boot_join(const struct settings *settings, struct boot **boot)
{
    (void)settings;
    *boot = allocate(sizeof **boot);
    **boot = (struct boot){.rank = sim.running->number,
                           .size = sim.job->size,
                           .allgather = allgather,
                           .barrier = barrier,
                           .leave = leave};
    return SINEW_OK;
}

int __wrap_catalog_open(const struct transport_params *params, struct transport **transport)
{
    return provider_open(params, transport);
}

void __wrap_idle(struct context *context, struct idle_spell *spell, int64_t deadline)
{
    context->idleness.crowded = sim.machine->cores && sim.machine->cores < sim.job->size;
    rank_spend(EMPTY_TURN);
    rank_let_others_catch_up();
    /* A real waiter takes more turns too, and a task may need one without having said so. */
    if (!spell->spins++ || providers_have_mail()) rank_wake(sim.running);
    if (deadline != NEVER) rank_set_alarm((double)deadline);
    rank_sleep();
}

/* There are no threads, so `async` runs both of its stages in the caller. */
int __wrap_service_hold_near_network(struct context *context)
{
    (void)context;
    return SINEW_OK;
}

static void configure(sinew_config *config, const char *settings)
{
    char *copy = strdup(settings);
    EXPECT(copy);
    for (char *rest = copy, *value = NULL; (value = strsep(&rest, " "));) {
        const char *name = strsep(&value, "=");
        if (!*name) continue;
        EXPECT_THAT(value, "the setting %s has no value", name);
        EXPECT_THAT(sinew_config_set(config, name, value) == SINEW_OK, "%s", sinew_last_error());
    }
    free(copy);
}

static void run_rank(void)
{
    const struct job *job = sim.job;
    char fixed[256];
    snprintf(fixed, sizeof fixed,
             "progress_thread=no failure_timeout=0 transports=shm,%s host_name=%d",
             job->machine.transport, job->host_of[sim.running->number]);
    sinew_config *config = NULL;
    EXPECT_OK(sinew_config_create(&config));
    configure(config, job->settings ? job->settings : "");
    if (job->first_host_settings && job->host_of[sim.running->number] == 0)
        configure(config, job->first_host_settings);
    configure(config, fixed);
    sinew_comm *world = NULL;
    EXPECT_THAT(sinew_init(config, &world) == SINEW_OK, "%s", sinew_last_error());
    sinew_config_free(config);
    job->body(world, job->user);
    EXPECT_OK(sinew_finalize(world));
}

void job_run(const struct job *job)
{
    memory_begin_job();
    providers_begin_job(job->size);
    ranks_run(job, run_rank);
    providers_end_job();
    memory_end_job();
    free(meetings.gathered[0]);
    free(meetings.gathered[1]);
    meetings = (struct meetings){0};
}
