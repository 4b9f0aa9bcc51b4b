/* Work that calls the user's code. A thread that waits in the library runs it between turns, and
 * only one thread of a context does so at a time. */
#pragma once

#include "core/context.h"

struct callback {
    struct list link; /* empty unless scheduled */
    /* Holds the lock, and must release it around the user's code. */
    void (*run)(struct callback *callback);
};

static inline void callback_init(struct callback *callback, void (*run)(struct callback *))
{
    list_init(&callback->link);
    callback->run = run;
}

static inline void callback_schedule(struct context *context, struct callback *callback)
{
    if (list_empty(&callback->link)) list_append(&context->callbacks, &callback->link);
}

/* Whether this thread is inside one. */
static inline bool callback_is_running(const struct context *context)
{
    return context->calling_thread == __builtin_thread_pointer();
}

/* Returns how many ran. */
int callbacks_run(struct context *context);
