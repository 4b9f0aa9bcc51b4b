#include "core/progress.h"

#include "core/callback.h"
#include "core/idle.h"
#include "core/outbox.h"
#include "util/clock.h"

/* Roughly of the time that a rank has a core. */
#define ATTENDANCE_INTERVAL MILLISECOND

/* A rank that is never idle still has to notice new peers and dead ones. */
enum { TURNS_PER_CLOCK = 1024 };
enum { TURNS_PER_SPARE_POLL = 16 };

static int attend(struct transport *transport)
{
    return transport && transport->ops->attend ? transport->ops->attend(transport) : 0;
}

int progress_attend(struct context *context, int64_t now)
{
    if (now < context->next_attendance) return 0;
    context->next_attendance = now + ATTENDANCE_INTERVAL * (int64_t)min_size(context->crowding, 8);
    cache_tidy(&context->memory.cache);
    return attend(context->shm.transport) + attend(context->network.transport);
}

static inline int poll_transport(struct transport *transport)
{
    return transport ? transport->ops->progress(transport) : 0;
}

int progress_turn(struct context *context)
{
    unsigned turn = atomic_load_explicit(&context->turns, memory_order_relaxed) + 1;
    atomic_store_explicit(&context->turns, turn, memory_order_relaxed);
    context->satisfied = false;
    int happened = poll_transport(context->shm.transport);
    /* Polling a network may take a system call, so it is done seldom when nobody waits for it. */
    if (!(context->satisfied || context->waits_on_host) || turn % TURNS_PER_SPARE_POLL == 0)
        happened += poll_transport(context->network.transport);
    context->waits_on_host = false;
    if (unlikely(turn % TURNS_PER_CLOCK == 0)) happened += progress_attend(context, clock_now());
    if (unlikely(!list_empty(&context->changed))) {
        peers_report_changes(context);
        happened++;
    }
    if (!list_empty(&context->backlogged)) happened += outboxes_flush(context);
    list_for_each (item, &context->tasks) {
        struct task *task = container_of(item, struct task, link);
        happened += task->step(task);
    }
    return happened;
}

bool progress_until(struct context *context, wait_condition *holds, void *subject, int timeout_ms)
{
    struct idle_spell spell = {0};
    int64_t deadline = progress_deadline(timeout_ms);
    while (!holds(subject)) {
        int happened = progress_turn(context);
        if (unlikely(!list_empty(&context->callbacks))) happened += callbacks_run(context);
        if (holds(subject)) break;
        if (unlikely(deadline != NEVER)) {
            int64_t now = clock_now();
            happened += progress_attend(context, now);
            if (now >= deadline) return holds(subject);
        }
        if (happened) {
            spell = (struct idle_spell){0};
            context_leave(context);
            context_enter(context);
        } else {
            idle(context, &spell, deadline);
            if (spell.now && progress_attend(context, spell.now)) spell = (struct idle_spell){0};
        }
    }
    return true;
}
