#include "transport/ofi/progress.h"

#include "transport/ofi/completions.h"
#include "transport/ofi/connections.h"
#include "transport/ofi/direct.h"
#include "transport/ofi/receive.h"
#include "transport/ofi/send.h"

#include <stdio.h>

static void wind_up(struct fabric_link *link)
{
    struct fabric *fabric = link->fabric;
    if (fabric->connections) connections_hang_up(link);
    direct_abandon(link);
    send_abandon_batch(link);
    /* What the peer sent before its end comes first. The queue held no more than this. */
    for (int left = 2 * QUEUE_MAX, count = 1; left > 0 && count; left -= count)
        count = completions_finish(fabric);
    bool is_own_end = !link->claimed && link->identity == fabric->identity;
    if (!link->released && !is_own_end) {
        link_failure(link, link->error);
        char why[ERROR_TEXT_MAX];
        snprintf(why, sizeof why, "%s", sinew_last_error());
        fabric->up.lost(fabric->owner, link->peer, why);
    }
    link->references -= !link->claimed;
    link_unreference(link);
}

static int wind_up_ended_links(struct fabric *fabric)
{
    int count = 0;
    for (; !list_empty(&fabric->ended); count++) {
        struct fabric_link *link = list_first(&fabric->ended, struct fabric_link, ended);
        list_leave(&link->ended);
        wind_up(link);
    }
    return count;
}

int progress_attend_connections(struct transport *transport)
{
    struct fabric *fabric = fabric_of(transport);
    return connections_attend(fabric) + wind_up_ended_links(fabric);
}

int progress_discard_events(struct transport *transport)
{
    struct fid_eq *events = fabric_of(transport)->events;
    while (fi_eq_readerr(events, &(struct fi_eq_err_entry){0}, 0) > 0) continue;
    return 0;
}

int progress_poll(struct transport *transport)
{
    struct fabric *fabric = fabric_of(transport);
    int happened = 0;
    fabric->refused = false;
    if (fabric->connections) {
        if (unlikely(connections_are_due(fabric))) happened += connections_attend(fabric);
        /* Without a connection, nothing is worth a system call. */
        if (list_empty(&fabric->links)) return happened;
    }
    if (!list_empty(&fabric->batching)) happened += send_batches(fabric);
    happened += completions_finish(fabric);
    if (unlikely(!list_empty(&fabric->unposted_frames))) receive_replenish(fabric);
    if (unlikely(!list_empty(&fabric->ended))) happened += wind_up_ended_links(fabric);
    return happened;
}

bool progress_arm(struct transport *transport)
{
    struct fabric *fabric = fabric_of(transport);
    if (fabric->refused || !list_empty(&fabric->ended) || !list_empty(&fabric->unposted_frames) ||
        !list_empty(&fabric->batching) || fabric->completed_count)
        return false;
    struct fid *queue = &fabric->completions->fid;
    return fabric->connections ? connections_arm(fabric)
                               : fi_trywait(fabric->handle, &queue, 1) == 0;
}
