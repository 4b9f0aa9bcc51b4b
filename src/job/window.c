/* Making and freeing windows, which all ranks do together. */
#include "p2p/rma/window.h"

#include "core/buffer.h"
#include "core/progress.h"
#include "p2p/rma/eviction.h"

#include <stdlib.h>

/* Fails on every rank if `result` is a failure on one. That rank keeps its own error.
 * Without `*is_shared`, this rank cannot tell what the others have concluded. */
static int share_result(sinew_comm *comm, int result, bool *is_shared)
{
    struct error_text error = error_save();
    uint64_t worst = (uint64_t)-result << 32 | (uint32_t)comm->rank;
    int shared = sinew_allreduce(comm, SINEW_IN_PLACE, &worst, 1, SINEW_UINT64, SINEW_MAX, NULL);
    *is_shared = shared == SINEW_OK;
    if (result != SINEW_OK) return fail(result, "%s", error.text);
    int code = -(int)(worst >> 32);
    if (shared != SINEW_OK || code == SINEW_OK) return shared;
    return fail(code, "rank %u could not make its part of the window: %s", (uint32_t)worst,
                sinew_strerror(code));
}

/* With `may_be_in_use`, this rank cannot tell that the others have done with the window. */
static void destroy(sinew_window *window, bool may_be_in_use)
{
    struct context *context = window->comm->context;
    context_enter(context);
    if (may_be_in_use) {
        struct error_text error = error_save();
        window_evict_neighbours(window);
        window->own_area = NULL; /* they would read zeros, so it lasts as the context does */
        error_restore(&error);
    }
    window_destroy(window);
    context_leave(context);
}

/* `result` is this rank's verdict on its arguments. */
static int create(sinew_comm *comm, int result, void *data, size_t bytes, sinew_window **created)
{
    if (created) *created = NULL;
    if (!comm) return fail_no_comm();
    if (!created) result = fail_no_output("window");
    struct window_card *cards = calloc(comm->size, sizeof *cards);
    if (!cards) result = fail_memory("a window");
    sinew_window *window = NULL;
    context_enter(comm->context);
    if (result == SINEW_OK) result = window_prepare(comm, data, bytes, &window, &cards[comm->rank]);
    context_leave(comm->context);

    bool is_shared = false, may_be_in_use = false;
    result = share_result(comm, result, &is_shared);
    if (result == SINEW_OK) {
        result = sinew_allgather(comm, SINEW_IN_PLACE, cards, sizeof *cards, NULL);
        context_enter(comm->context);
        if (result == SINEW_OK) result = window_connect(window, cards);
        context_leave(comm->context);
        result = share_result(comm, result, &is_shared);
        may_be_in_use = !is_shared; /* it may have succeeded on others */
    }
    free(cards);
    if (result == SINEW_OK && created)
        *created = window;
    else if (window)
        destroy(window, may_be_in_use);
    return result;
}

int sinew_window_create(sinew_comm *comm, void *data, size_t bytes, sinew_window **window)
{
    return create(comm, buffer_check("window's", data, bytes), data, bytes, window);
}

int sinew_window_alloc(sinew_comm *comm, size_t bytes, void **data, sinew_window **window)
{
    int result = data ? SINEW_OK : fail_no_output("memory");
    result = create(comm, result, NULL, bytes, window);
    if (data) *data = window && *window ? (*window)->exposure->data : NULL;
    return result;
}

static bool is_idle(void *window)
{
    return ((sinew_window *)window)->operations == 0;
}

int sinew_window_free(sinew_window *window)
{
    if (!window) return SINEW_OK;
    sinew_comm *comm = window->comm;
    context_enter(comm->context);
    progress_until(comm->context, is_idle, window, SINEW_FOREVER);
    context_leave(comm->context);
    int flushed = sinew_flush(window, SINEW_ALL_RANKS, NULL);
    int met = sinew_barrier(comm, NULL);
    destroy(window, met != SINEW_OK);
    return met != SINEW_OK ? met : flushed;
}
