#include "p2p/rma/rma.h"

#include "p2p/rma/eviction.h"
#include "p2p/rma/grant.h"
#include "p2p/rma/nic.h"
#include "p2p/rma/packets.h"
#include "p2p/rma/window.h"

#include <stdlib.h>
#include <unistd.h>

struct remote *remote_create(struct context *context, peer_id id)
{
    struct peer *peer = id == context->self ? NULL : peer_get(context, id);
    struct remote *remote = peer || id == context->self ? malloc(sizeof *remote) : NULL;
    if (!remote) return NULL;
    *remote = (struct remote){.id = range_at(id), .context = context, .peer = peer};
    if (peer && !rma_is_on_host(context, id)) remote->nic = peer->link;
    list_init(&remote->queue);
    list_init(&remote->busy);
    list_init(&remote->unflushed);
    if (ranges_insert(&context->rma->remotes, &remote->id) == SINEW_OK) return remote;
    free(remote);
    return NULL;
}

static void on_peer_changed(struct peer_watcher *watcher, struct peer *peer)
{
    (void)watcher;
    if (peer->state >= PEER_LEFT) packets_abandon(peer);
    if (peer->state == PEER_LOST) windows_vacate(peer);
}

int rma_open(struct context *context)
{
    /* A random start keeps a key of another context from naming anything here. */
    uint64_t start = 0;
    if (getentropy(&start, sizeof start) != 0)
        return fail(SINEW_ERR_SYSTEM, "cannot draw a random number: %m");
    struct rma *rma = context->rma = calloc(1, sizeof *rma);
    if (!rma) return fail_memory("a context");
    rma->last_serial = start / 2;
    list_init(&rma->busy);
    list_init(&rma->unflushed);
    list_init(&rma->windows);
    rma->watcher.changed = on_peer_changed;
    list_append(&context->watchers, &rma->watcher.link);
    operations_open(rma);
    exposures_open(context);
    packets_open(context);
    grants_open(context);
    evictions_open(context);
    return SINEW_OK;
}

bool rma_is_idle(const struct context *context)
{
    return context->rma->unfinished == 0;
}

void rma_close(struct context *context)
{
    struct rma *rma = context->rma;
    if (!rma) return;
    list_for_each (item, &rma->windows) window_destroy(container_of(item, sinew_window, link));
    exposures_close(context);
    for (size_t i = 0; i < rma->remotes.count; i++) {
        struct remote *remote = container_of(rma->remotes.items[i], struct remote, id);
        if (remote->owns_nic) remote->nic->transport->ops->disconnect(remote->nic);
        grants_forget(remote);
        free(remote);
    }
    nic_close(context);
    list_remove(&rma->watcher.link);
    ranges_destroy(&rma->remotes);
    handles_destroy(&rma->questions);
    pool_destroy(&rma->operations);
    pool_destroy(&rma->flights);
    free(rma);
    context->rma = NULL;
}
