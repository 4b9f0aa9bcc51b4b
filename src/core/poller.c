#include "core/poller.h"

#include "core/callback.h"
#include "core/idle.h"
#include "core/progress.h"
#include "util/clock.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* No descriptor reports room in a full queue, so a backlog is retried soon. Otherwise the timer is
 * only for a write to shared memory that crossed with the arming. */
#define FIRST_NAP MILLISECOND
#define FIRST_NAP_WITH_BACKLOG (20 * MICROSECOND)

enum { CHORE_PERIOD = 16 };

/* A context's place at a poller. */
struct poller_seat {
    struct poller *poller;
    struct context *context;
    struct list at_context;

    struct list link; /* this and the next five are under the poller's lock */
    int pins;
    bool is_armed;
    bool is_signalled;
    bool is_leaving;
    int64_t due;

    int64_t last_event;
    int watched[IDLE_WATCHES];
};

void poller_init(struct poller *poller)
{
    *poller = (struct poller){.descriptor = -1, .bell = -1, .timer = -1, .next_due = NEVER};
    lock_init(&poller->lock);
    list_init(&poller->awake);
    list_init(&poller->armed);
}

static bool watch(struct poller *poller, int descriptor, struct poller_seat *seat)
{
    struct epoll_event readable = {.events = EPOLLIN, .data.ptr = seat};
    return epoll_ctl(poller->descriptor, EPOLL_CTL_ADD, descriptor, &readable) == 0;
}

static void close_descriptors(struct poller *poller)
{
    if (poller->descriptor >= 0) close(poller->descriptor);
    if (poller->bell >= 0) close(poller->bell);
    if (poller->timer >= 0) close(poller->timer);
    poller->descriptor = poller->bell = poller->timer = -1;
}

int poller_open_descriptors(struct poller *poller)
{
    if (poller->descriptor >= 0) return SINEW_OK;
    if ((poller->descriptor = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
        (poller->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0 &&
        (poller->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) >= 0 &&
        watch(poller, poller->bell, NULL) && watch(poller, poller->timer, NULL))
        return SINEW_OK;
    int result = fail(SINEW_ERR_SYSTEM, "cannot open descriptors to sleep on: %m");
    close_descriptors(poller);
    return result;
}

/* False if the kernel refuses, which leaves the seat to its timer. */
static bool rewatch(struct poller_seat *seat, int index, int descriptor)
{
    int *watched = &seat->watched[index];
    if (*watched == descriptor) return true;
    if (*watched >= 0) epoll_ctl(seat->poller->descriptor, EPOLL_CTL_DEL, *watched, NULL);
    *watched = descriptor >= 0 && watch(seat->poller, descriptor, seat) ? descriptor : -1;
    return *watched == descriptor;
}

void poller_settle(struct poller *poller)
{
    bool has_work = poller->news || poller->awake_count;
    if (has_work == poller->has_rung) return;
    if (!has_work)
        eventfd_read(poller->bell, &(eventfd_t){0});
    else if (!poller->working && (poller->is_exported || poller->sleeping))
        eventfd_write(poller->bell, 1);
    else
        return;
    poller->has_rung = has_work;
}

/* ---- Seats ----------------------------------------------------------------------------------- */

static void move(struct poller_seat *seat, bool to_armed)
{
    struct poller *poller = seat->poller;
    poller->awake_count += seat->is_armed - to_armed;
    seat->is_armed = to_armed;
    list_remove(&seat->link);
    list_append(to_armed ? &poller->armed : &poller->awake, &seat->link);
}

int poller_seat(struct poller *poller, struct context *context, struct poller_seat **found)
{
    list_for_each (item, &context->seats) {
        *found = container_of(item, struct poller_seat, at_context);
        if ((*found)->poller == poller) return SINEW_OK;
    }
    struct poller_seat *seat = *found = malloc(sizeof *seat);
    if (!seat) return fail_memory("waiting");
    *seat = (struct poller_seat){.poller = poller, .context = context, .last_event = clock_now()};
    for (int i = 0; i < IDLE_WATCHES; i++) seat->watched[i] = -1;
    list_append(&context->seats, &seat->at_context);
    lock_acquire(&poller->lock);
    list_append(&poller->awake, &seat->link);
    poller->awake_count++;
    poller_settle(poller);
    lock_release(&poller->lock);
    return SINEW_OK;
}

void pollers_rouse(struct context *context)
{
    context->idleness.dormant &= ~DORMANT_POLLER;
    list_for_each (item, &context->seats) {
        struct poller_seat *seat = container_of(item, struct poller_seat, at_context);
        lock_acquire(&seat->poller->lock);
        seat->last_event = clock_now();
        move(seat, false);
        poller_settle(seat->poller);
        lock_release(&seat->poller->lock);
    }
}

struct context *poller_pin(struct poller_seat *seat)
{
    seat->pins++;
    return seat->context;
}

void poller_unpin(struct poller_seat *seat)
{
    seat->pins--;
}

/* A poller and a context may end at once. The first to claim their seat removes it. */
static bool claim(struct poller_seat *seat)
{
    bool is_first = !seat->is_leaving;
    seat->is_leaving = true;
    return is_first;
}

static void remove_seat(struct poller_seat *seat)
{
    struct poller *poller = seat->poller;
    lock_acquire(&poller->lock);
    while (seat->pins) idle_yield(&poller->idleness, &poller->lock);
    lock_release(&poller->lock);

    struct lock *context_lock = &seat->context->lock;
    lock_acquire(context_lock);
    lock_acquire(&poller->lock);
    for (int i = 0; i < IDLE_WATCHES; i++) rewatch(seat, i, -1);
    move(seat, true);
    list_remove(&seat->link);
    list_remove(&seat->at_context);
    free(seat);
    lock_release(&poller->lock);
    lock_release(context_lock);
}

void pollers_leave(struct context *context)
{
    lock_acquire(&context->lock);
    while (!list_empty(&context->seats)) {
        struct poller_seat *seat = list_first(&context->seats, struct poller_seat, at_context);
        lock_acquire(&seat->poller->lock);
        bool is_ours = claim(seat);
        lock_release(&seat->poller->lock);
        lock_release(&context->lock);
        is_ours ? remove_seat(seat) : (void)sched_yield();
        lock_acquire(&context->lock);
    }
    lock_release(&context->lock);
}

void poller_destroy(struct poller *poller)
{
    lock_acquire(&poller->lock);
    while (poller->awake_count || !list_empty(&poller->armed)) {
        struct poller_seat *seat = list_first(poller->awake_count ? &poller->awake : &poller->armed,
                                              struct poller_seat, link);
        bool is_ours = claim(seat);
        lock_release(&poller->lock);
        is_ours ? remove_seat(seat) : (void)sched_yield();
        lock_acquire(&poller->lock);
    }
    lock_release(&poller->lock);
    lock_destroy(&poller->lock);
    close_descriptors(poller);
}

/* ---- Waiting --------------------------------------------------------------------------------- */

struct round {
    int64_t now;
    bool arms_at_once;
    int happened;
    int callbacks;
};

static void set_timer(struct poller *poller, int64_t due)
{
    poller->next_due = due;
    struct itimerspec timer = {0};
    if (due != NEVER) timer.it_value = (struct timespec){due / SECOND, due % SECOND};
    timerfd_settime(poller->timer, TFD_TIMER_ABSTIME, &timer, NULL);
}

/* Naps end on multiples of a power of two, so that many contexts share each waking. */
static int64_t end_of_nap(int64_t now, int64_t length)
{
    int64_t grid = INT64_C(1) << (63 - __builtin_clzll(length));
    return (now / grid + 1) * grid;
}

/* Needs both locks. `longest` is from idle_arm(). */
static void put_to_sleep(struct poller_seat *seat, const struct pollfd *watches, int64_t longest,
                         int64_t now)
{
    struct context *context = seat->context;
    for (int i = 0; i < IDLE_WATCHES; i++)
        if (!rewatch(seat, i, watches[i].fd)) longest = FIRST_NAP;
    int64_t quiet = now > seat->last_event ? now - seat->last_event : 0;
    int64_t length =
        list_empty(&context->backlogged) ? FIRST_NAP + quiet : FIRST_NAP_WITH_BACKLOG + quiet / 4;
    seat->due = end_of_nap(now, length < longest ? length : longest);
    if (seat->due < seat->poller->next_due) set_timer(seat->poller, seat->due);
    context->idleness.dormant |= DORMANT_POLLER;
    move(seat, true);
}

/* Gives the context a turn, and arms it if it is quiet. */
static void visit(struct poller_seat *seat, struct round *round)
{
    struct poller *poller = seat->poller;
    struct context *context = poller_pin(seat);
    bool is_signalled = seat->is_signalled;
    bool may_arm = round->arms_at_once || round->now - seat->last_event > TIME_BEFORE_SLEEP;
    seat->is_signalled = false;
    lock_release(&poller->lock);

    context_enter(context);
    if (is_signalled) context->next_attendance = 0;
    int happened = progress_attend(context, round->now) + progress_turn(context);
    int callbacks = list_empty(&context->callbacks) ? 0 : callbacks_run(context);
    happened += callbacks;
    if (unlikely(context->settings.hooks.idle) && !round->arms_at_once) {
        if (!happened) idle_run_hook(context);
        may_arm = false;
    }
    struct pollfd watches[IDLE_WATCHES];
    int64_t longest = !happened && may_arm ? idle_arm(context, watches) : 0;
    /* Tasks poll shared memory themselves, so they get one more turn after the arming. */
    if (longest && !list_empty(&context->tasks)) {
        happened = progress_turn(context);
        longest = happened ? 0 : idle_arm(context, watches);
    }
    /* Only then: two pollers of a quiet context would keep each other awake for ever. */
    if (happened) context_rouse_any(context);

    lock_acquire(&poller->lock);
    if (happened) seat->last_event = round->now;
    /* Without descriptors it stays awake, which costs only time. */
    if (longest && poller_open_descriptors(poller) == SINEW_OK)
        put_to_sleep(seat, watches, longest, round->now);
    lock_release(&context->lock);
    poller_unpin(seat);
    round->happened += happened;
    round->callbacks += callbacks;
}

static void wake(struct poller_seat *seat)
{
    seat->is_signalled = true;
    move(seat, false);
}

/* Under the lock, so that no seat that the kernel names can have gone. */
static void wake_signalled(struct poller *poller)
{
    struct epoll_event events[64];
    int count = epoll_wait(poller->descriptor, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++)
        if (events[i].data.ptr) wake(events[i].data.ptr);
}

static void wake_due(struct poller *poller, int64_t now)
{
    int64_t next_due = NEVER;
    list_for_each (item, &poller->armed) {
        struct poller_seat *seat = container_of(item, struct poller_seat, link);
        if (seat->due <= now)
            wake(seat);
        else if (seat->due < next_due)
            next_due = seat->due;
    }
    set_timer(poller, next_due);
}

static void go_round(struct poller *poller, struct round *round, bool looks_everywhere)
{
    if (!list_empty(&poller->armed) &&
        (looks_everywhere || !poller->awake_count || ++poller->rounds % CHORE_PERIOD == 0))
        wake_signalled(poller);
    if (round->now >= poller->next_due) wake_due(poller, round->now);
    for (size_t left = poller->awake_count; left > 0 && poller->awake_count; left--) {
        struct poller_seat *seat = list_first(&poller->awake, struct poller_seat, link);
        move(seat, false); /* to the end, since the list may change during the visit */
        if (!seat->pins && !seat->is_leaving) visit(seat, round);
    }
}

static void sleep_until(struct poller *poller, int64_t now, int64_t deadline)
{
    struct timespec length = {(deadline - now) / SECOND, (deadline - now) % SECOND};
    poller_settle(poller);
    poller->working--;
    poller->sleeping++;
    lock_release(&poller->lock);
    ppoll(&(struct pollfd){poller->descriptor, POLLIN, 0}, 1, &length, NULL);
    lock_acquire(&poller->lock);
    poller->sleeping--;
    poller->working++;
}

static bool take_turns(struct poller *poller, int timeout_ms)
{
    struct round round = {.now = clock_now(), .arms_at_once = poller->is_exported && !timeout_ms};
    int64_t deadline = timeout_ms ? progress_deadline(timeout_ms) : round.now;
    for (unsigned spins = 0;; round.now = clock_now()) {
        round.happened = 0;
        go_round(poller, &round, poller->news || round.now >= deadline);
        if (poller->news || round.callbacks) return true;
        if (round.now >= deadline) return false;
        if (round.happened)
            spins = 0;
        else if (poller->awake_count)
            idle_awake(&poller->idleness, &poller->lock, &spins);
        else
            sleep_until(poller, round.now, deadline);
    }
}

bool poller_wait(struct poller *poller, int timeout_ms)
{
    /* A steady supply of news from elsewhere must not starve the contexts. */
    if (poller->news && ++poller->calls % CHORE_PERIOD != 0) return true;
    poller->working++;
    bool has_news = take_turns(poller, timeout_ms);
    poller->working--;
    /* A program that waits for edges stops calling now, so any work that is left rings anew. */
    if (!has_news && poller->awake_count && poller->has_rung) eventfd_write(poller->bell, 1);
    return has_news;
}
