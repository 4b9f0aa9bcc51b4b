#include "core/lookout.h"

/* Polling a network can take a hundred times as long as polling memory. */
enum { LOOKS = 64, LOOKS_AT_NETWORK = 16 };

void lookout_linger(struct context *context, struct transport *transport)
{
    int looks = transport == context->shm.transport ? LOOKS : LOOKS_AT_NETWORK;
    while (context->lookout && looks-- && !context->idleness.crowded &&
           !lock_is_wanted(&context->lock)) {
        cpu_relax();
        transport->ops->progress(transport);
    }
}
