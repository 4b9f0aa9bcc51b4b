#include "core/context.h"

#include "core/outbox.h"
#include "core/poller.h"
#include "core/queue.h"
#include "core/request.h"
#include "core/service.h"
#include "core/trace.h"
#include "util/error.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

int context_create(const struct settings *settings, peer_id self, peer_id peer_count,
                   struct context **created)
{
    struct context *context = calloc(1, sizeof *context);
    if (!context) return fail_memory("a context");
    lock_init(&context->lock);
    list_init(&context->tasks);
    list_init(&context->callbacks);
    list_init(&context->backlogged);
    list_init(&context->changed);
    list_init(&context->comms);
    list_init(&context->leases);
    list_init(&context->introductions);
    list_init(&context->watchers);
    context->settings = *settings;
    context->offers_thread = settings->progress_thread;
    context->self = self;
    context->crowding = 1;
    context->peer_count = peer_count;
    memory_open(&context->memory);
    requests_open(context);
    outboxes_open(context);
    peers_open(context);

    context->idleness.alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int result = SINEW_OK;
    if (context->idleness.alarm < 0) result = fail(SINEW_ERR_SYSTEM, "cannot open an eventfd: %m");
    context->peers = calloc(peer_count, sizeof(struct peer *));
    context->host_of = calloc(peer_count, sizeof *context->host_of);
    context->was_missed = calloc(peer_count, sizeof *context->was_missed);
    if (!context->peers || !context->host_of || !context->was_missed)
        result = fail_memory("the table of ranks");
    if (result == SINEW_OK)
        *created = context;
    else
        context_destroy(context);
    return result;
}

static void close_route(struct route *route)
{
    if (route->transport) route->transport->ops->close(route->transport);
    free(route->addresses);
    *route = (struct route){0};
}

void context_disconnect(struct context *context)
{
    for (peer_id id = 0; context->peers && id < context->peer_count; id++)
        if (context->peers[id]) peer_disconnect(context->peers[id]);
    memory_close(&context->memory);
    close_route(&context->network);
    close_route(&context->shm);
    queues_abandon(context);
}

void context_destroy(struct context *context)
{
    context_disconnect(context);
    for (peer_id id = 0; context->peers && id < context->peer_count; id++)
        if (context->peers[id]) peer_free(context->peers[id]);
    requests_close(context);
    pool_destroy(&context->notices);
    if (context->idleness.alarm >= 0) close(context->idleness.alarm);
    lock_destroy(&context->lock);
    free(context->ops);
    free(context->comm_table.slots);
    trace_close(context);
    free(context->statistics); /* which the transports used until they closed */
    free(context->peers);
    free(context->host_of);
    free(context->was_missed);
    free(context);
}

void context_rouse(struct context *context)
{
    if (context->idleness.dormant & DORMANT_SERVICE) service_rouse(context);
    if (context->idleness.dormant & DORMANT_POLLER) pollers_rouse(context);
    if (!context->idleness.sleepers) return;
    if (!context->idleness.roused) eventfd_write(context->idleness.alarm, 1);
    context->idleness.roused = true;
}
