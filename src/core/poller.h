/* Keeps several contexts moving for one waiter, and sleeps on all of them through one descriptor.
 *
 * A context is polled while it is busy. Once quiet it is armed, and costs nothing until one of its
 * descriptors, its timer or a call of the program wakes it. A context's lock is always taken before
 * the poller's. */
#pragma once

#include "core/context.h"

struct poller_seat;

struct poller {
    struct lock lock;
    size_t news; /* what waiters wait for; the owner lowers it */
    struct list awake;
    struct list armed;
    size_t awake_count;
    unsigned calls;
    unsigned rounds;
    struct idleness idleness;

    int descriptor; /* an epoll set; it and the next two are -1 until needed */
    int bell;
    int timer;
    int64_t next_due;
    bool is_exported; /* the program sleeps on `descriptor` */
    bool has_rung;
    int working; /* threads in poller_wait() that are not asleep */
    int sleeping;
};

void poller_init(struct poller *poller);
int poller_open_descriptors(struct poller *poller);

/* Without any lock. */
void poller_destroy(struct poller *poller);

/* These two need the context's lock. A seat lasts until its poller or its context ends. */
int poller_seat(struct poller *poller, struct context *context, struct poller_seat **found);
void pollers_rouse(struct context *context);

/* Returns once no poller can touch the context any more. Without any lock. */
void pollers_leave(struct context *context);

/* ---- All of these need the poller's lock ----------------------------------------------------- */

/* Keeps the seat's context alive, so that the poller's lock can be traded for the context's. */
struct context *poller_pin(struct poller_seat *seat);
void poller_unpin(struct poller_seat *seat);

/* Takes turns until there are news or a callback has run. False on a timeout. poller_settle() must
 * follow, once the news have been taken. */
bool poller_wait(struct poller *poller, int timeout_ms);

/* Makes the descriptor readable if there is something to do and nobody is doing it. */
void poller_settle(struct poller *poller);
