/* What a waiter does when nothing happens: spin while that pays, then yield, then sleep. */
#pragma once

#include "core/context.h"

/* A run of turns in which nothing happened. Starts zeroed. */
struct idle_spell {
    unsigned spins;
    unsigned yields;
    int64_t start;
    int64_t now; /* 0 while it spins, which is too brief to need the clock */
    bool armed;
};

/* Passes a little time, and at most until `deadline`, with the lock released. */
void idle(struct context *context, struct idle_spell *spell, int64_t deadline);
