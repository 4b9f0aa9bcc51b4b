#include "p2p/solitude.h"

#include "p2p/arrival.h"

/* A receive that nobody waits for yet may still get a message from this rank itself. */
static bool fail_awaited_wildcards(struct task *task)
{
    sinew_comm *comm = container_of(task, struct solitude, task)->comm;
    struct match_queue *receives = &comm->matchers[CLASS_TAGGED].receives;
    bool failed = false;
    list_for_each (item, &receives->entries) {
        struct receive *receive = container_of(item, struct receive, entry.link);
        if (receive->entry.source != SINEW_ANY_RANK ||
            !(receive->request.awaited || receive->request.on_done))
            continue;
        match_remove(receives, &receive->entry);
        receive_fail(receive, fail_solitude());
        failed = true;
    }
    return failed;
}

void solitude_note_change(struct solitude *solitude)
{
    sinew_comm *comm = solitude->comm;
    if (!comm || solitude->distance == comm->size) return;
    for (; solitude->distance < comm->size; solitude->distance++) {
        int rank = (int)(((int64_t)comm->rank + solitude->distance) % comm->size);
        const struct peer *peer = peer_get(comm->context, comm_member(comm, rank));
        if (!peer || peer->state != PEER_LEFT) return;
    }
    list_append(&comm->context->tasks, &solitude->task.link);
}

void solitude_watch(struct solitude *solitude, sinew_comm *comm)
{
    *solitude = (struct solitude){comm, .distance = 1, .task.step = fail_awaited_wildcards};
    solitude_note_change(solitude);
}

void solitude_close(struct solitude *solitude)
{
    if (solitude_has_come(solitude)) list_remove(&solitude->task.link);
}
