#include "p2p/breach.h"

#include "core/progress.h"
#include "p2p/active.h"
#include "p2p/arrival.h"
#include "p2p/send.h"
#include "util/clock.h"

#include <stdio.h>

/* A collective that the lost member had finished can still finish on the others. */
#define GRACE (400 * MILLISECOND)

/* In a packet's value, beside the rank that aborted. Without it, the tag is the first to end. */
#define ABORTED (UINT64_C(1) << 32)
#define DISPUTED (UINT64_C(1) << 33)

_Static_assert((int)BREACH_TEXT_MAX <= NOTICE_PAYLOAD_MAX, "the text goes in a notice");

/* ---- Telling --------------------------------------------------------------------------------- */

static struct peer *known_member(const sinew_comm *comm, int rank)
{
    return comm->context->peers[comm_member(comm, rank)];
}

static void tell(const sinew_comm *comm, int rank, struct peer *peer)
{
    const struct breach *breach = &comm->breach;
    struct header header = {route_make(PACKET_BREACH, 0) | comm_origin(comm, rank),
                            breach->told_tag,
                            breach->code == SINEW_ERR_ABORTED ? ABORTED | breach->aborter : 0};
    if (breach->code == SINEW_ERR_MISMATCH) header.value = DISPUTED;
    if (peer->state == PEER_OPEN) outbox_notify(peer, header, breach->why, strlen(breach->why));
}

/* Meeting a peer tells it. */
static void meet_neighbours(const sinew_comm *comm)
{
    for (int64_t distance = 1; distance < comm->size; distance *= 2)
        for (int64_t further = distance; further < comm->size; further++) {
            peer_id id = comm_member(comm, (int)((comm->rank + further) % comm->size));
            const struct peer *peer = peer_get(comm->context, id);
            if (peer && peer->state == PEER_OPEN) break;
        }
}

/* Until then, the ids by which the others know it are unknown. */
static bool is_convened(const sinew_comm *comm)
{
    return !comm->ids || comm->ids[comm->rank];
}

static void spread(sinew_comm *comm)
{
    struct breach *breach = &comm->breach;
    if (!is_convened(comm)) return;
    if (breach->has_news) {
        for (int rank = 0; rank < comm->size; rank++)
            if (known_member(comm, rank)) tell(comm, rank, known_member(comm, rank));
        breach->has_news = false;
        breach->is_told = true;
    }
    if (breach->is_told) meet_neighbours(comm);
}

void breach_note_meeting(sinew_comm *comm, struct peer *peer)
{
    int rank = comm->breach.is_told ? comm_rank_of(comm, peer->id) : -1;
    if (rank >= 0) tell(comm, rank, peer);
}

/* ---- Acting ---------------------------------------------------------------------------------- */

/* Tells first, so that a sender learns the cause before its offer is refused. */
static void act(sinew_comm *comm)
{
    comm->breach.needs_sweep = false;
    spread(comm);
    arrivals_sweep(comm);
    sends_sweep(comm);
    if (comm->breach.code != SINEW_ERR_ABORTED) return;
    active_forget(comm);
    list_for_each (item, &comm->context->watchers) {
        const struct peer_watcher *watcher = container_of(item, struct peer_watcher, link);
        if (watcher->aborted) watcher->aborted(comm);
    }
}

static void unschedule(struct breach *breach)
{
    if (breach->is_scheduled) list_remove(&breach->task.link);
    breach->is_scheduled = false;
}

static bool step(struct task *task)
{
    sinew_comm *comm = container_of(task, sinew_comm, breach.task);
    struct breach *breach = &comm->breach;
    if (breach->grace_ends && clock_now() >= breach->grace_ends) {
        breach->grace_ends = 0;
        breach->first_tag = 0;
        breach->needs_sweep = true;
    }
    bool acts = breach->needs_sweep || (breach->has_news && is_convened(comm));
    if (acts) act(comm);
    if (!breach->needs_sweep && !breach->has_news && !breach->grace_ends) unschedule(breach);
    return acts;
}

static void schedule(sinew_comm *comm)
{
    struct breach *breach = &comm->breach;
    breach->needs_sweep = true;
    if (breach->is_scheduled) return;
    breach->is_scheduled = true;
    breach->task.step = step;
    list_append(&comm->context->tasks, &breach->task.link);
}

void breach_flush(sinew_comm *comm)
{
    if (comm->breach.needs_sweep) act(comm);
}

void breach_close(sinew_comm *comm)
{
    unschedule(&comm->breach);
}

/* ---- Learning -------------------------------------------------------------------------------- */

static void begin(struct breach *breach, const char *why)
{
    if (breach->code) return;
    breach->code = SINEW_ERR_PEER;
    breach->first_tag = breach->told_tag = UINT64_MAX;
    snprintf(breach->why, sizeof breach->why, "%s", why);
}

static void begin_with_absence(struct breach *breach, const struct peer *peer)
{
    peer_describe_absence(peer);
    begin(breach, sinew_last_error());
}

static void end_collectives(sinew_comm *comm, uint64_t tag)
{
    struct breach *breach = &comm->breach;
    if (tag >= breach->told_tag) return;
    if (tag < breach->first_tag) breach->first_tag = tag;
    breach->told_tag = tag;
    breach->has_news = true;
    schedule(comm);
}

static void abort_all(sinew_comm *comm, int aborter, const char *why)
{
    struct breach *breach = &comm->breach;
    if (breach->code == SINEW_ERR_ABORTED) return;
    if (*why) snprintf(breach->why, sizeof breach->why, "%s", why);
    breach->code = SINEW_ERR_ABORTED;
    breach->aborter = aborter;
    breach->told_tag = 0;
    breach->has_news = true;
    schedule(comm);
}

/* One that is lost comes first, since others may have left because of it. */
static const struct peer *find_absent_member(const sinew_comm *comm)
{
    const struct peer *absent = NULL;
    for (int rank = 0; rank < comm->size; rank++) {
        const struct peer *peer = known_member(comm, rank);
        if (peer && peer->state == PEER_LOST) return peer;
        if (peer && peer->state != PEER_OPEN && !absent) absent = peer;
    }
    return absent;
}

bool breach_end_collectives(sinew_comm *comm, uint64_t tag)
{
    const struct peer *absent = comm->breach.code ? NULL : find_absent_member(comm);
    if (absent) begin_with_absence(&comm->breach, absent);
    if (comm->breach.code) end_collectives(comm, tag);
    return comm->breach.code;
}

void breach_dispute(sinew_comm *comm, uint64_t tag, const char *why)
{
    bool is_first = !comm->breach.code;
    begin(&comm->breach, why);
    if (is_first) comm->breach.code = SINEW_ERR_MISMATCH;
    end_collectives(comm, tag);
}

void breach_note_change(sinew_comm *comm, const struct peer *peer)
{
    struct breach *breach = &comm->breach;
    if (peer->state == PEER_LOST && !breach->lost) {
        begin_with_absence(breach, peer);
        breach->lost = peer;
        breach->grace_ends = clock_now() + GRACE;
    }
    /* It may have been a neighbour, and gone before it passed the news on. */
    if (breach->code) schedule(comm);
}

void breach_open(sinew_comm *comm)
{
    const struct peer *absent = comm->context->lost_count ? find_absent_member(comm) : NULL;
    if (absent) breach_note_change(comm, absent);
}

void breach_on_packet(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    sinew_comm *comm = comm_of_route(peer, header->route);
    if (!comm) return;
    char why[BREACH_TEXT_MAX] = "";
    copy_bytes(why, payload, min_size(bytes, sizeof why - 1));
    if (header->value & ABORTED) {
        abort_all(comm, (int)(header->value & INT32_MAX), why);
    } else if (header->value & DISPUTED) {
        breach_dispute(comm, header->tag, why);
    } else {
        begin(&comm->breach, why);
        end_collectives(comm, header->tag);
    }
    breach_flush(comm); /* the next packet may refuse an offer, which would look like success */
}

/* ---- The calls ------------------------------------------------------------------------------- */

int sinew_comm_abort(sinew_comm *comm, const char *reason)
{
    if (!comm) return fail_no_comm();
    char why[BREACH_TEXT_MAX]; /* the reason may be sinew_last_error() */
    snprintf(why, sizeof why, "%s", reason ? reason : "");
    struct context *context = comm->context;
    context_enter(context);
    /* Neighbours that are computing would pass nothing on. After a loss they do, and then many
     * ranks abort at once, which must not connect all to all. */
    bool tells_all = !comm->breach.code;
    abort_all(comm, comm->rank, why);
    act(comm);
    for (int rank = 0; tells_all && rank < comm->size; rank++)
        if (rank != comm->rank) peer_get(context, comm_member(comm, rank));
    if (context->offers_thread && !list_empty(&context->backlogged))
        service_take_on_requests(context);
    context_leave(context);
    return SINEW_OK;
}

int sinew_check_rank(sinew_comm *comm, int rank)
{
    if (!comm) return fail_no_comm();
    if (!comm_has_rank(comm, rank)) return fail_rank(comm, "the rank to check", rank);
    context_enter(comm->context);
    /* The program may do nothing else but ask. */
    progress_attend(comm->context, clock_now());
    progress_turn(comm->context);
    const struct peer *peer = known_member(comm, rank);
    int result = peer && peer->state != PEER_OPEN ? fail_peer(peer) : SINEW_OK;
    context_leave(comm->context);
    return result;
}
