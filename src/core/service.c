#include "core/service.h"

#include "core/idle.h"
#include "core/progress.h"
#include "mem/thread.h"
#include "topo/cores.h"
#include "util/clock.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Each look at a busy application costs it a context switch, so they grow rarer. */
#define SHORTEST_PAUSE (100 * MICROSECOND)
#define LONGEST_PAUSE (8 * MILLISECOND)

/* Without a hold. What it finds is rare, and gives it one. */
#define GUARD_PAUSE (50 * MILLISECOND)

/* A peer that has had one answer tends to ask again within a round trip. */
#define LINGER (20 * MICROSECOND)

struct service {
    struct context *context;
    pthread_t thread;
    int alarm; /* an eventfd */
    atomic_bool stopping;
    atomic_bool urgent; /* it has just been given a first hold */
    atomic_bool guards;
    atomic_bool watches;
    atomic_uint holds; /* changes only under the lock */

    /* The thread's own. */
    unsigned turns; /* the context's, at the last look */
    int64_t last_event;
    int64_t last_pause;
    int64_t pause;
};

struct rest {
    struct pollfd watches[1 + IDLE_WATCHES];
    int64_t length; /* NEVER: until the alarm */
};

/* True if the alarm rang. */
static bool take_rest(struct service *service, struct rest *rest)
{
    rest->watches[0] = (struct pollfd){.fd = service->alarm, .events = POLLIN};
    struct timespec length = {rest->length / SECOND, rest->length % SECOND};
    ppoll(rest->watches, COUNT_OF(rest->watches), rest->length == NEVER ? NULL : &length, NULL);
    return rest->watches[0].revents && eventfd_read(service->alarm, &(eventfd_t){0}) == 0;
}

static struct rest unwatched_rest(int64_t length)
{
    struct rest rest = {.length = length};
    for (size_t i = 0; i < COUNT_OF(rest.watches); i++) rest.watches[i].fd = -1;
    return rest;
}

static bool has_taken_turns(struct service *service)
{
    unsigned before = service->turns;
    service->turns = atomic_load_explicit(&service->context->turns, memory_order_relaxed);
    return service->turns != before;
}

static bool is_needed(const struct service *service)
{
    if (service->holds || !service->guards) return service->holds;
    const struct transport *network = service->context->network.transport;
    return service->context->has_notices || (network && network->unsent);
}

static bool should_visit(const struct service *service)
{
    return service->watches || is_needed(service);
}

/* Takes turns until there is nothing to do, and plans the sleep. False if the lock is wanted. */
static bool serve(struct service *service, struct rest *rest)
{
    struct context *context = service->context;
    context->next_attendance = 0;
    while (!lock_is_wanted(&context->lock) && !service->stopping) {
        int64_t now = clock_now();
        if (progress_attend(context, now) + progress_turn(context))
            service->last_event = now = clock_now();
        if (!is_needed(service)) return true;
        if (now - service->last_event < LINGER) continue;
        if (!service->holds) service_hold(context); /* a program that stalled once will again */
        int64_t longest = idle_arm(context, rest->watches + 1);
        if (!longest) continue;
        /* Short at first, for the same reason as a waiter's naps. */
        rest->length = SHORTEST_PAUSE + now - service->last_event;
        if (rest->length > longest) rest->length = longest;
        return true;
    }
    return false;
}

/* Holds the lock for one spell of work, and then hands its favour back. Answers as serve(). */
static bool visit(struct service *service, struct rest *rest)
{
    struct context *context = service->context;
    struct lock *lock = &context->lock;
    /* The program is in a long copy or system call, and may well share this thread's core. */
    if (lock_is_in_favoured_use(lock)) return false;
    struct lock_seat *favoured = atomic_load(&lock->favoured);
    lock_acquire_mutex(lock);

    /* A sleeping waiter watches the transports itself. */
    *rest = unwatched_rest(NEVER);
    int64_t last_event = service->last_event;
    context->idleness.dormant &= ~DORMANT_SERVICE;
    bool sleeps = !should_visit(service) || context->idleness.sleepers || serve(service, rest);
    if (service->last_event != last_event) context_rouse_any(context);
    if (sleeps && service->holds) context->idleness.dormant |= DORMANT_SERVICE;
    has_taken_turns(service);

    lock->streak = 0;
    atomic_store(&lock->favoured, favoured);
    lock_release_mutex(lock);
    return sleeps;
}

/* Short again after a quiet time, or once the thread has been of use. */
static struct rest stand_by(struct service *service)
{
    int64_t now = clock_now();
    bool afresh = atomic_exchange(&service->urgent, false) ||
                  service->last_event > service->last_pause ||
                  now - service->last_pause > 2 * LONGEST_PAUSE;
    service->pause = afresh ? SHORTEST_PAUSE : (int64_t)min_size(2 * service->pause, LONGEST_PAUSE);
    service->last_pause = now;
    return unwatched_rest(service->pause);
}

static void *run(void *subject)
{
    struct service *service = subject;
    for (struct rest rest = stand_by(service); !service->stopping;) {
        bool roused = take_rest(service, &rest);
        bool is_present = has_taken_turns(service) || roused;
        /* On a crowded core one yield outlasts any pause, and standing in would only prolong it. */
        if (atomic_load_explicit(&service->context->idleness.yielders, memory_order_relaxed))
            rest = unwatched_rest(LONGEST_PAUSE);
        else if (is_present || (should_visit(service) && !visit(service, &rest)))
            rest = stand_by(service);
        if (!service->holds) rest = unwatched_rest(service->guards ? GUARD_PAUSE : NEVER);
    }
    return NULL;
}

static int start(struct context *context)
{
    if (context->service) return SINEW_OK;
    struct service *service = malloc(sizeof *service);
    if (!service) return fail_memory("the service thread");
    *service = (struct service){.context = context,
                                .alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .last_event = clock_now()};
    int result = service->alarm < 0 ? fail(SINEW_ERR_SYSTEM, "cannot open an eventfd: %m")
                                    : thread_start(&service->thread, "sinew-service", run, service);
    if (result == SINEW_OK) {
        context->service = service;
        return SINEW_OK;
    }
    if (service->alarm >= 0) close(service->alarm);
    free(service);
    return result;
}

int service_hold(struct context *context)
{
    int result = start(context);
    if (result != SINEW_OK || context->service->holds++ > 0) return result;
    context->service->urgent = true;
    context->idleness.dormant |= DORMANT_SERVICE; /* so that leaving the library wakes it */
    return SINEW_OK;
}

void service_release(struct context *context)
{
    if (context->service) context->service->holds--;
}

void service_take_on_requests(struct context *context)
{
    context->offers_thread = false;
    service_hold(context);
}

int service_guard(struct context *context)
{
    context->offers_guard = false;
    int result = start(context);
    if (result != SINEW_OK) return result;
    context->service->guards = true;
    eventfd_write(context->service->alarm, 1);
    return SINEW_OK;
}

void service_watch(struct context *context)
{
    if (service_guard(context) == SINEW_OK) context->service->watches = true;
}

static void guard_unsent(void *subject)
{
    struct context *context = subject;
    if (service_guard(context) == SINEW_OK) context->network.transport->on_unsent = NULL;
}

void service_guard_on_demand(struct context *context)
{
    context->network.transport->on_unsent = guard_unsent;
}

int service_hold_near_network(struct context *context)
{
    const struct transport *network = context->network.transport;
    cpu_set_t cores;
    int result = service_hold(context);
    if (result == SINEW_OK && network &&
        cores_near_nic(network->device ? network->device : "", &cores))
        pthread_setaffinity_np(context->service->thread, sizeof cores, &cores);
    return result;
}

void service_rouse(struct context *context)
{
    context->idleness.dormant &= ~DORMANT_SERVICE;
    if (context->service->holds) eventfd_write(context->service->alarm, 1);
}

void service_stop(struct context *context)
{
    lock_acquire(&context->lock);
    context->offers_guard = false;
    if (context->network.transport) context->network.transport->on_unsent = NULL;
    struct service *service = context->service;
    lock_release(&context->lock);
    if (!service) return;
    service->stopping = true;
    eventfd_write(service->alarm, 1);
    pthread_join(service->thread, NULL);
    lock_acquire(&context->lock); /* a queue may still be polling */
    context->service = NULL;
    context->idleness.dormant &= ~DORMANT_SERVICE;
    lock_release(&context->lock);
    close(service->alarm);
    free(service);
}
