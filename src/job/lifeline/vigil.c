#include "job/lifeline/vigil.h"

#include "boot/boot.h"
#include "core/peer.h"
#include "core/progress.h"
#include "core/service.h"
#include "job/agree.h"
#include "job/lifeline/web.h"
#include "mem/thread.h"
#include "util/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

/* For the first calls. Those that take longer go on in the thread. */
#define PATIENCE SECOND

/* A kernel needs a probe, and a second to hear the answer. */
enum { TIMEOUT_MIN = 2, TIMEOUT_MAX = 24 * 60 * 60 };

enum standing { TRUSTED, SUSPECTED, CONFIRMED_LOST };

struct vigil {
    struct web web;
    struct context *context;
    struct peer_watcher watcher;
    int suspected;
    pthread_t thread;
    bool has_thread;
    bool holds_service;
    bool has_seen_loss;
    bool have_all_left;
    atomic_bool stopping;
    uint8_t standing[]; /* by rank */
};

static void describe(const struct web *web, const struct note *fate, char *why, size_t capacity)
{
    int witness = (int)fate->detail;
    if ((int)fate->rank == web->self)
        snprintf(why, capacity, "this rank is out of the job, since rank %d lost its link to it",
                 witness);
    else if (fate->kind == NOTE_ENDED)
        snprintf(why, capacity, "its process has ended");
    else if (fate->kind == NOTE_SILENT)
        snprintf(why, capacity, "its host did not answer rank %d within SINEW_FAILURE_TIMEOUT",
                 witness);
    else
        snprintf(why, capacity, "rank %d lost its link to it", witness);
}

static void confirm(struct vigil *vigil, int rank, const char *why)
{
    vigil->suspected -= vigil->standing[rank] == SUSPECTED;
    vigil->standing[rank] = CONFIRMED_LOST;
    peer_presume_lost(vigil->context, rank, why);
}

static void lose(struct web *web, const struct note *fate)
{
    struct vigil *vigil = container_of(web, struct vigil, web);
    struct context *context = vigil->context;
    char why[ERROR_TEXT_MAX];
    describe(web, fate, why, sizeof why);
    context_enter(context);
    vigil->has_seen_loss = true;
    progress_turn(context); /* what it sent last comes first */
    if ((int)fate->rank != web->self) confirm(vigil, (int)fate->rank, why);
    for (int rank = 0; (int)fate->rank == web->self && rank < web->size; rank++)
        if (rank != web->self) confirm(vigil, rank, why);
    /* From now on others may need an answer from this rank, even while it computes. */
    if (!vigil->holds_service && web->size > 2 && context->settings.progress_thread)
        vigil->holds_service = service_hold(context) == SINEW_OK;
    context_leave(context);
}

static void on_peer_changed(struct peer_watcher *watcher, struct peer *peer)
{
    struct vigil *vigil = container_of(watcher, struct vigil, watcher);
    if (peer->state != PEER_LOST || peer->id >= (peer_id)vigil->web.size ||
        vigil->standing[peer->id] != TRUSTED)
        return;
    vigil->standing[peer->id] = SUSPECTED;
    vigil->suspected++;
    web_suspect(&vigil->web, (int)peer->id);
}

static int create(struct context *context, uint64_t secret, struct lifeline_address *address)
{
    int size = context->boot->size;
    int timeout = context->settings.failure_timeout;
    if (timeout < TIMEOUT_MIN || timeout > TIMEOUT_MAX)
        return fail(SINEW_ERR_SETTING, "SINEW_FAILURE_TIMEOUT cannot be %d: it is 0, or %d to %d",
                    timeout, TIMEOUT_MIN, TIMEOUT_MAX);
    struct vigil *vigil = calloc(1, sizeof *vigil + size * sizeof *vigil->standing);
    if (!vigil) return fail_memory("the table of ranks");
    context->vigil = vigil;
    vigil->context = context;
    vigil->watcher.changed = on_peer_changed;
    list_init(&vigil->watcher.link);
    vigil->web =
        (struct web){context->boot->rank, size, secret, timeout, context->host_of, .lose = lose};
    return web_open(&vigil->web, &context->settings, address);
}

int vigil_open(struct context *context, uint64_t secret)
{
    if (!context->network.transport || !context->settings.failure_timeout) return SINEW_OK;
    struct lifeline_address own = {0};
    void *all = NULL;
    int result = create(context, secret, &own);
    result = agree(context->boot, result, &own, sizeof own, &all);
    if (result == SINEW_OK) context->vigil->web.addresses = all;
    return result;
}

static void *run(void *subject)
{
    struct vigil *vigil = subject;
    while (!vigil->stopping) web_turn(&vigil->web, NEVER);
    return NULL;
}

int vigil_start(struct context *context)
{
    struct vigil *vigil = context->vigil;
    if (!vigil) return SINEW_OK;
    context_enter(context);
    list_append(&context->watchers, &vigil->watcher.link);
    context_leave(context);
    /* Otherwise a rank could die as soon as it has started, and never have been watched. */
    for (int64_t deadline = clock_now() + PATIENCE;
         !web_is_spun(&vigil->web) && clock_now() < deadline;)
        web_turn(&vigil->web, deadline);
    int result = thread_start(&vigil->thread, "sinew-vigil", run, vigil);
    vigil->has_thread = result == SINEW_OK;
    return result;
}

bool vigil_is_settled(const struct context *context)
{
    return !context->vigil || (!context->vigil->suspected && list_empty(&context->changed));
}

bool vigil_has_seen_loss(const struct context *context)
{
    return context->vigil && context->vigil->has_seen_loss;
}

void vigil_note_that_all_have_left(struct context *context)
{
    if (context->vigil) context->vigil->have_all_left = true;
}

void vigil_stop(struct context *context)
{
    struct vigil *vigil = context->vigil;
    if (!vigil || !vigil->has_thread) return;
    vigil->stopping = true;
    eventfd_write(vigil->web.alarm, 1);
    pthread_join(vigil->thread, NULL);
    vigil->has_thread = false;
    if (vigil->have_all_left) web_say_goodbye(&vigil->web);
}

void vigil_close(struct context *context)
{
    struct vigil *vigil = context->vigil;
    if (!vigil) return;
    list_remove(&vigil->watcher.link);
    web_close(&vigil->web);
    free(vigil);
}
