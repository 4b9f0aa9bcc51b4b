/* What a waiter does when nothing happens: spin while that pays, then yield, then sleep. */
#pragma once

#include "core/context.h"
#include "util/clock.h"

#include <poll.h>

#define TIME_BEFORE_SLEEP (2 * MILLISECOND)

/* A run of turns in which nothing happened. Starts zeroed. */
struct idle_spell {
    unsigned spins;
    unsigned yields;
    int64_t start;
    int64_t now; /* 0 until it has lasted long enough to need the clock */
    bool is_ready_to_nap;
    bool is_ready_to_doze;
    bool has_dozed;
};

/* Passes a little time, and at most until `deadline`, with the lock released if another thread
 * wants it. */
void idle(struct context *context, struct idle_spell *spell, int64_t deadline);

/* Its parts, for a waiter that has a lock and a way to sleep of its own. */
void idle_awake(struct idleness *idleness, struct lock *lock, unsigned *spins);
void idle_yield(struct idleness *idleness, struct lock *lock);
COLD void idle_run_hook(struct context *context);

enum { IDLE_WATCHES = 2 };

/* Readies the transports for a sleep on `watches`. Returns the longest that it may last, which is 0
 * if there is work already. */
int64_t idle_arm(struct context *context, struct pollfd watches[IDLE_WATCHES]);
