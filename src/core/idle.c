#include "core/idle.h"

#include "util/clock.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

enum {
    SPINS = 256,
    /* Polling a network can take a hundred times as long as polling memory. */
    SPINS_WITH_NETWORK = 16,
    SPINS_AMONG_CONTEXTS = 64,
    YIELDS_PER_SURVEY = 64,
    YIELDS_BEFORE_CLOCK = 8,
    YIELDS_BEFORE_HOOK = 16,
    /* On a crowded core a yield can last a long time, yet costs less than a sleep and a wake. */
    YIELDS_BEFORE_SLEEP = 64,
};

#define LONGEST_NAP (100 * MILLISECOND)
#define LONGEST_UNWATCHED_NAP (10 * MILLISECOND)

/* The core is crowded if yields really switch to another process. Counting ranks and cores would
 * miss other jobs, other containers and the program's own threads. */
static void survey_core(struct idleness *idleness)
{
    struct rusage usage;
    if (++idleness->yields % YIELDS_PER_SURVEY != 0 || getrusage(RUSAGE_THREAD, &usage) != 0)
        return;
    idleness->crowded = usage.ru_nivcsw - idleness->switches >= YIELDS_PER_SURVEY / 2;
    idleness->switches = usage.ru_nivcsw;
}

void idle_yield(struct idleness *idleness, struct lock *lock)
{
    lock_release(lock);
    sched_yield();
    lock_acquire(lock);
    survey_core(idleness);
}

static void yield(struct context *context)
{
    idle_yield(&context->idleness, &context->lock);
}

static bool spin(const struct idleness *idleness, struct lock *lock, unsigned *spins, unsigned most)
{
    if ((*spins)++ >= most || idleness->crowded || lock_is_wanted(lock)) return false;
    cpu_relax();
    return true;
}

void idle_awake(struct idleness *idleness, struct lock *lock, unsigned *spins)
{
    if (!spin(idleness, lock, spins, SPINS_AMONG_CONTEXTS)) idle_yield(idleness, lock);
}

void idle_run_hook(struct context *context)
{
    const struct hooks *hooks = &context->settings.hooks;
    context_leave(context);
    hooks->idle(hooks->idle_user);
    sched_yield();
    context_enter(context);
}

/* Adds the transport's descriptor. False if it has work already. */
static bool arm(struct transport *transport, struct pollfd *watch, bool *watched)
{
    *watch = (struct pollfd){.fd = -1, .events = POLLIN};
    if (!transport) return true;
    if (transport->descriptor < 0 || !transport->ops->arm) {
        *watched = false;
        return true;
    }
    if (transport->needs_attendance) *watched = false;
    watch->fd = transport->descriptor;
    return transport->ops->arm(transport);
}

int64_t idle_arm(struct context *context, struct pollfd watches[IDLE_WATCHES])
{
    bool watched = list_empty(&context->backlogged);
    if (!arm(context->shm.transport, &watches[0], &watched) ||
        !arm(context->network.transport, &watches[1], &watched))
        return 0;
    return watched ? LONGEST_NAP : LONGEST_UNWATCHED_NAP;
}

/* A nap lasts an eighth of the wait so far. That bounds the delay to whatever no descriptor
 * reports: room in a full queue, or a write to shared memory that crossed with the arming. */
static void nap(struct context *context, struct idle_spell *spell, int64_t deadline)
{
    struct idleness *idleness = &context->idleness;
    struct pollfd watches[1 + IDLE_WATCHES] = {{.fd = idleness->alarm, .events = POLLIN}};
    int64_t longest = idle_arm(context, watches + 1);
    bool quiet = longest > 0;
    /* Tasks poll shared memory themselves, so they get one more turn after the arming. */
    spell->armed = quiet && !spell->armed;
    if (spell->armed) return;
    if (!quiet || idleness->roused) {
        yield(context);
        return;
    }

    int64_t length = (spell->now - spell->start) / 8;
    if (length > longest) length = longest;
    if (length > deadline - spell->now) length = deadline > spell->now ? deadline - spell->now : 0;
    idleness->sleepers++;
    lock_release(&context->lock);
    ppoll(watches, COUNT_OF(watches), &(struct timespec){.tv_nsec = length}, NULL);
    lock_acquire(&context->lock);
    if (--idleness->sleepers == 0 && idleness->roused) {
        eventfd_read(idleness->alarm, &(eventfd_t){0});
        idleness->roused = false;
    }
    context->next_attendance = 0;
}

void idle(struct context *context, struct idle_spell *spell, int64_t deadline)
{
    unsigned spins = context->network.transport ? SPINS_WITH_NETWORK : SPINS;
    if (spin(&context->idleness, &context->lock, &spell->spins, spins)) return;
    if (unlikely(context->settings.hooks.idle) && spell->yields >= YIELDS_BEFORE_HOOK)
        idle_run_hook(context);
    else if (spell->yields++ < YIELDS_BEFORE_SLEEP || spell->now - spell->start < TIME_BEFORE_SLEEP)
        yield(context);
    else
        nap(context, spell, deadline);
    /* After a switch even the clock's pages are cold, and most waits end at the first yield. */
    if (spell->yields < YIELDS_BEFORE_CLOCK) return;
    spell->now = clock_now();
    if (!spell->start) spell->start = spell->now;
}
