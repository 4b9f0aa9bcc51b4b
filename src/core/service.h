/* The service thread, which takes turns of progress while the application does not.
 *
 * It stands by, off the lock, for as long as the application takes turns of its own, and sleeps on
 * the transports' descriptors when there is nothing to do. It runs none of the user's callbacks. */
#pragma once

#include "core/context.h"

/* These need the context's lock. The thread starts with the first hold, and works while any lasts.
 * A hold while there is none costs a system call. */
int service_hold(struct context *context);
void service_release(struct context *context);

/* Holds it for good. Should it not start, requests still advance in the application's calls. */
COLD void service_take_on_requests(struct context *context);

/* From now on it looks, seldom and without a hold, for what finished calls have left unsent. A peer
 * may need that before the program, which is blocked elsewhere, can call again. */
COLD int service_guard(struct context *context);

/* The same, but only once the network holds back a send that was reported complete. */
void service_guard_on_demand(struct context *context);

/* Guards, and takes one turn at each look if the program has taken none since the last.
 * Should it not start, the news waits for the program's own turns. */
COLD void service_watch(struct context *context);

/* Holds it for good, on the cores nearest the network adapter. */
int service_hold_near_network(struct context *context);

/* The application has been in the library, so what the sleeping thread armed may be spent. */
void service_rouse(struct context *context);

/* Ends the thread whatever holds it. Without the lock. */
void service_stop(struct context *context);
