#include "coll/stall.h"

#include "coll/host/board.h"
#include "coll/host/bulletin.h"
#include "p2p/pending.h"

#include <inttypes.h>

const struct collective *stall_running(const sinew_request *request)
{
    list_for_each (item, &request->context->comms) {
        struct list *queue = &container_of(item, sinew_comm, link)->collectives->queue;
        list_for_each (queued, queue)
            if (container_of(queued, struct collective, link)->request == request)
                return list_first(queue, struct collective, link);
    }
    return NULL;
}

static void add_late_neighbours(const struct board *board, struct suspects *suspects)
{
    if (board->state != BOARD_READY) return;
    for (int i = 0; i < board->open_count; i++)
        if (!lane_stamp(board->open[i])) suspects_add(suspects, board->open[i]->peer->id);
}

/* A rank waits for one post at a time, but in some collectives it will need one from each. */
static void add_late_posters(const struct collective *running, struct suspects *suspects)
{
    const struct bulletin *bulletin = running->comm->collectives->bulletin;
    uint64_t first = bulletin_mark_of(running->sequence);
    if (!bulletin->notes || bulletin->awaited_mark - bulletin->phase >= MARK_PHASE ||
        bulletin->awaited_mark - first >= MARK_SEQUENCE)
        return;
    enum collective_kind kind = signature_kind(running->signature);
    bool needs_each = bulletin->awaited_mark == first && kind != COLLECTIVE_BCAST &&
                      kind != COLLECTIVE_SCATTER && kind != COLLECTIVE_SCATTERV &&
                      kind < COLLECTIVE_SCAN;
    for (int place = 0; place < bulletin->size; place++) {
        const struct peer *peer = bulletin->neighbours[place].peer;
        bool is_late =
            needs_each && atomic_load(&bulletin_note(bulletin, first, place)->mark) != first;
        if (peer && (is_late || place == bulletin->awaited)) suspects_add(suspects, peer->id);
    }
}

void stall_describe(const struct collective *running, const char *name,
                    const sinew_request *request)
{
    struct suspects suspects = {0};
    add_late_neighbours(running->comm->collectives->board, &suspects);
    add_late_posters(running, &suspects);
    pending_add_suspects(running->comm, CLASS_COLLECTIVE, &suspects);
    sinew_private_describe("%s%s, the communicator's collective number %" PRIu64 ", waits for %s",
                           running->request == request ? "" : "it is queued behind another: ", name,
                           running->sequence + 1, suspects_text(&suspects));
}
