#include "core/callback.h"

/* Callbacks may schedule one another for ever, and the waiter has its own business. */
enum { RUNS_PER_TURN = 256 };

int callbacks_run(struct context *context)
{
    if (context->calling_thread) return 0;
    context->calling_thread = __builtin_thread_pointer();
    int ran = 0;
    for (; ran < RUNS_PER_TURN && context->state == PEER_OPEN && !list_empty(&context->callbacks);
         ran++) {
        struct callback *callback = list_first(&context->callbacks, struct callback, link);
        list_remove(&callback->link);
        list_init(&callback->link);
        callback->run(callback);
    }
    context->calling_thread = NULL;
    return ran;
}
