/* Each member builds its side first, and only then lets its id be known. The ids spread in Bruck's
 * rounds: a member that knows d of them, from its own on, passes them d ranks back. A member that
 * fails passes on a gap in place of an id, so that none is left waiting. */
#include "job/convene.h"

#include "coll/collective.h"
#include "core/outbox.h"
#include "core/progress.h"
#include "job/layers.h"
#include "p2p/breach.h"

#include <stdlib.h>

enum { IDS_PER_PACKET = NOTICE_PAYLOAD_MAX / sizeof(uint32_t) };

/* What stands in for an id, which is below 2^24 and never 0. */
#define GAP(code, rank) (UINT32_C(1) << 31 | (uint32_t) - (code) << 26 | ((rank)&GAP_RANK_MASK))
#define GAP_RANK_MASK ((UINT32_C(1) << 26) - 1)

/* A packet of ids, until the convocation with its key takes it. */
struct introduction {
    struct list link;
    struct peer *peer;
    uint64_t key;
    uint64_t digest;
    size_t count;
    uint32_t ids[IDS_PER_PACKET];
};

static void on_introduction(struct peer *peer, const struct header *header, const void *payload,
                            size_t bytes)
{
    struct introduction *kept = bytes <= sizeof kept->ids ? malloc(sizeof *kept) : NULL;
    if (!kept) {
        peer_lose(peer, "its part of a new communicator could not be kept");
        return;
    }
    *kept = (struct introduction){.peer = peer,
                                  .key = header->tag,
                                  .digest = header->value,
                                  .count = bytes / sizeof(uint32_t)};
    memcpy(kept->ids, payload, bytes);
    list_append(&peer->context->introductions, &kept->link);
}

void convening_open(struct context *context)
{
    context->handlers[PACKET_INTRODUCTION] = on_introduction;
}

void convening_close(struct context *context)
{
    list_for_each (item, &context->introductions)
        free(container_of(item, struct introduction, link));
}

struct meeting {
    struct context *context;
    const struct convocation *convocation;
    int rank;
    uint32_t *ids; /* by distance from this rank; NULL if there was no memory for them */
    uint32_t gap;  /* the first that was heard of, or 0 */
    struct peer *awaited;
    struct introduction *found;
};

static uint64_t digest_of(const struct convocation *convocation)
{
    return (uint64_t)convocation->digest << 32 | (uint32_t)convocation->size;
}

static int rank_at(const struct meeting *meeting, int distance)
{
    return ring_step(meeting->rank, distance, meeting->convocation->size);
}

static struct peer *peer_at(const struct meeting *meeting, int distance)
{
    return peer_get(meeting->context, meeting->convocation->members[rank_at(meeting, distance)]);
}

static void note_gap(struct meeting *meeting, uint32_t gap)
{
    if (!meeting->gap) meeting->gap = gap;
}

static void pass_back(struct meeting *meeting, int distance, size_t count)
{
    struct peer *peer = peer_at(meeting, -distance);
    struct header header = {route_make(PACKET_INTRODUCTION, 0), meeting->convocation->key,
                            digest_of(meeting->convocation)};
    if (!peer) note_gap(meeting, GAP(SINEW_ERR_MEMORY, meeting->rank));
    for (size_t done = 0; peer && done < count; done += IDS_PER_PACKET) {
        uint32_t ids[IDS_PER_PACKET];
        size_t part = min_size(count - done, IDS_PER_PACKET);
        for (size_t i = 0; i < part; i++)
            ids[i] = meeting->gap ? meeting->gap : meeting->ids[done + i];
        outbox_notify(peer, header, ids, part * sizeof *ids);
    }
}

static bool is_called_off(const struct meeting *meeting)
{
    return meeting->convocation->summons && envelope_is_ended(meeting->convocation->summons);
}

static bool has_answered(void *subject)
{
    struct meeting *meeting = subject;
    list_for_each (item, &meeting->context->introductions) {
        meeting->found = container_of(item, struct introduction, link);
        if (meeting->found->peer == meeting->awaited &&
            meeting->found->key == meeting->convocation->key)
            return true;
    }
    meeting->found = NULL;
    return meeting->awaited->state >= PEER_LEFT || is_called_off(meeting);
}

/* The gap will blame the rank that was awaited, so the true cause has to get there first. */
static void spread_breach(const struct envelope *summons)
{
    breach_end_collectives(summons->comm, summons->tag);
    breach_flush(summons->comm);
}

/* Takes the ids from `at` on that one packet has. */
static int take_packet(struct meeting *meeting, size_t at, size_t count)
{
    if (!meeting->awaited) return SINEW_ERR_MEMORY;
    progress_until(meeting->context, has_answered, meeting, SINEW_FOREVER);
    struct introduction *found = meeting->found;
    if (!found && is_called_off(meeting)) spread_breach(meeting->convocation->summons);
    if (!found) return SINEW_ERR_PEER;
    bool agrees = found->digest == digest_of(meeting->convocation) && found->count == count;
    for (size_t i = 0; agrees && i < count; i++) {
        if (found->ids[i] >= COMM_IDS) note_gap(meeting, found->ids[i]);
        if (meeting->ids) meeting->ids[at + i] = found->ids[i];
    }
    list_remove(&found->link);
    free(found);
    return agrees ? SINEW_OK : SINEW_ERR_MISMATCH;
}

static void spread_ids(struct meeting *meeting)
{
    int size = meeting->convocation->size;
    for (int known = 1; known < size;) {
        size_t count = min_size(known, size - known);
        pass_back(meeting, known, count);
        meeting->awaited = peer_at(meeting, known);
        int result = SINEW_OK;
        for (size_t done = 0; result == SINEW_OK && done < count; done += IDS_PER_PACKET)
            result = take_packet(meeting, known + done, min_size(count - done, IDS_PER_PACKET));
        if (result != SINEW_OK) note_gap(meeting, GAP(result, rank_at(meeting, known)));
        known += (int)count;
    }
}

static int explain_gap(const struct meeting *meeting)
{
    int rank = (int)(meeting->gap & GAP_RANK_MASK);
    int code = -(int)(meeting->gap >> 26 & 31);
    if (code == SINEW_ERR_MISMATCH)
        return fail(code, "rank %d of the new communicator and another list different members",
                    rank);
    const struct convocation *convocation = meeting->convocation;
    if (is_called_off(meeting)) return fail_breach(&convocation->summons->comm->breach);
    if (code == SINEW_ERR_PEER && rank < convocation->size) {
        const struct peer *peer = meeting->context->peers[convocation->members[rank]];
        if (peer && peer->state != PEER_OPEN) return fail_peer(peer);
        return fail(code, "rank %u was lost, or did not join the new communicator",
                    convocation->members[rank]);
    }
    return fail(code, "rank %d of the new communicator did not join it: %s", rank,
                sinew_strerror(code));
}

int comm_convene(struct context *context, const struct convocation *convocation, sinew_comm **made)
{
    struct meeting meeting = {context, convocation, .rank = 0};
    while (convocation->members[meeting.rank] != context->self) meeting.rank++;
    sinew_comm *comm = NULL;
    meeting.ids = calloc(convocation->size, sizeof *meeting.ids);
    int result = meeting.ids ? layers_build(context, convocation->members, convocation->size, &comm)
                             : SINEW_ERR_MEMORY;
    if (result == SINEW_OK) {
        meeting.ids[0] = comm->id;
        comm->key = convocation->key;
    } else {
        meeting.gap = GAP(result, meeting.rank);
    }
    spread_ids(&meeting);
    if (!meeting.gap && comm) {
        for (int distance = 0; distance < comm->size; distance++)
            comm->ids[rank_at(&meeting, distance)] = meeting.ids[distance];
        *made = comm;
    } else if (comm) {
        comm_dissolve(comm);
    }
    free(meeting.ids);
    return meeting.gap ? explain_gap(&meeting) : SINEW_OK;
}

static bool is_idle(void *comm)
{
    return collectives_are_idle(comm);
}

void comm_dissolve(sinew_comm *comm)
{
    progress_until(comm->context, is_idle, comm, SINEW_FOREVER);
    layers_detach(comm);
    layers_destroy(comm);
}
