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
    /* Where yields are in vain, a few are still needed to notice that the crowd has gone. */
    SPELLS_PER_VAIN_YIELD = 8,
};

#define SHORTEST_CROWDED_NAP (4 * MILLISECOND)
#define DOZE_PAUSE (8 * SHORTEST_CROWDED_NAP)
#define LONGEST_NAP (100 * MILLISECOND)
#define LONGEST_UNWATCHED_NAP (10 * MILLISECOND)

/* The core is crowded if yields really switch to another process. Counting ranks and cores would
 * miss other jobs, other containers and the program's own threads. */
static void survey_core(struct idleness *idleness)
{
    struct rusage usage;
    if (++idleness->yields % YIELDS_PER_SURVEY != 0 || getrusage(RUSAGE_THREAD, &usage) != 0)
        return;
    long switches = usage.ru_nivcsw - idleness->switches;
    idleness->crowded = switches >= YIELDS_PER_SURVEY / (idleness->crowded ? 8 : 2);
    idleness->switches = usage.ru_nivcsw;
}

/* Relaxed: the lock orders the writers, and to the service thread it is only a hint. */
static void count_yielders(struct idleness *idleness, int more)
{
    int count = atomic_load_explicit(&idleness->yielders, memory_order_relaxed);
    atomic_store_explicit(&idleness->yielders, count + more, memory_order_relaxed);
}

void idle_yield(struct idleness *idleness, struct lock *lock)
{
    count_yielders(idleness, 1);
    lock_release(lock);
    sched_yield();
    lock_acquire(lock);
    count_yielders(idleness, -1);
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
static void nap(struct context *context, struct idle_spell *spell, int64_t shortest,
                int64_t deadline)
{
    struct idleness *idleness = &context->idleness;
    struct transport *shm = context->shm.transport;
    /* Tasks poll shared memory themselves, so they get one more turn after its arming. */
    if (shm && !spell->is_ready_to_nap && !list_empty(&context->tasks)) {
        spell->is_ready_to_nap = shm->ops->arm(shm);
        if (!spell->is_ready_to_nap) yield(context);
        context->waits_on_host |= spell->is_ready_to_nap; /* the network is armed next */
        return;
    }
    spell->is_ready_to_nap = false;
    struct pollfd watches[1 + IDLE_WATCHES] = {{.fd = idleness->alarm, .events = POLLIN}};
    int64_t longest = idle_arm(context, watches + 1);
    context->waits_on_host = false;
    if (!longest || idleness->roused) {
        yield(context);
        return;
    }

    int64_t length = (spell->now - spell->start) / 8;
    if (length < shortest) length = shortest;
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
    if (watches[1].revents) context->next_attendance = 0;
    context->waits_on_host = watches[1].revents && watches[2].fd >= 0 && !watches[2].revents;
}

static void read_clock(struct idle_spell *spell)
{
    spell->now = clock_now();
    if (!spell->start) spell->start = spell->now;
}

/* A first nap for a task that needs only its neighbours, at a fraction of the cost. The network
 * cannot end it, so once one has run out, there is a while without: a rank of another host may have
 * been waiting for this one, and if not, waits are so long that their cost does not matter. */
static void doze(struct context *context, struct idle_spell *spell)
{
    struct transport *shm = context->shm.transport;
    if (!spell->is_ready_to_doze) {
        spell->is_ready_to_doze = shm->ops->prepare_to_doze(shm);
        return;
    }
    spell->is_ready_to_doze = false;
    lock_release(&context->lock);
    shm->ops->doze(shm, SHORTEST_CROWDED_NAP);
    lock_acquire(&context->lock);
    int64_t now = clock_now();
    if (now - spell->now >= SHORTEST_CROWDED_NAP) context->idleness.next_doze = now + DOZE_PAUSE;
    spell->has_dozed = true;
}

static bool should_sleep_at_once(struct context *context, const struct idle_spell *spell)
{
    struct idleness *idleness = &context->idleness;
    if (context->settings.hooks.idle && spell->now - spell->start >= SHORTEST_CROWDED_NAP)
        return false;
    /* Nothing would wake a rank that waits for room in a queue. */
    if (!list_empty(&context->backlogged)) return false;
    /* A collective keeps all ranks busy, though yields cannot show it while they sleep. */
    if (context->crowding > 1 && !list_empty(&context->tasks)) return true;
    return idleness->crowded &&
           (spell->now || spell->yields || ++idleness->spells % SPELLS_PER_VAIN_YIELD);
}

void idle(struct context *context, struct idle_spell *spell, int64_t deadline)
{
    unsigned spins = context->network.transport ? SPINS_WITH_NETWORK : SPINS;
    if (unlikely(context->idleness.yields_in_vain) && should_sleep_at_once(context, spell)) {
        read_clock(spell);
        if (context->waits_on_host && !spell->has_dozed && deadline == NEVER &&
            spell->now >= context->idleness.next_doze)
            doze(context, spell);
        else
            nap(context, spell, SHORTEST_CROWDED_NAP, deadline);
        return;
    }
    if (spin(&context->idleness, &context->lock, &spell->spins, spins)) return;
    if (unlikely(context->settings.hooks.idle) && spell->yields >= YIELDS_BEFORE_HOOK)
        idle_run_hook(context);
    else if (spell->yields++ < YIELDS_BEFORE_SLEEP || spell->now - spell->start < TIME_BEFORE_SLEEP)
        yield(context);
    else
        nap(context, spell, 0, deadline);
    /* After a switch even the clock's pages are cold, and most waits end at the first yield. */
    if (spell->yields >= YIELDS_BEFORE_CLOCK) read_clock(spell);
}
