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

struct assembly {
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

static int rank_at(const struct assembly *assembly, int distance)
{
    return ring_step(assembly->rank, distance, assembly->convocation->size);
}

static struct peer *peer_at(const struct assembly *assembly, int distance)
{
    return peer_get(assembly->context, assembly->convocation->members[rank_at(assembly, distance)]);
}

static void note_gap(struct assembly *assembly, uint32_t gap)
{
    if (!assembly->gap) assembly->gap = gap;
}

static void pass_back(struct assembly *assembly, int distance, size_t count)
{
    struct peer *peer = peer_at(assembly, -distance);
    struct header header = {route_make(PACKET_INTRODUCTION, 0), assembly->convocation->key,
                            digest_of(assembly->convocation)};
    if (!peer) note_gap(assembly, GAP(SINEW_ERR_MEMORY, assembly->rank));
    for (size_t done = 0; peer && done < count; done += IDS_PER_PACKET) {
        uint32_t ids[IDS_PER_PACKET];
        size_t part = min_size(count - done, IDS_PER_PACKET);
        for (size_t i = 0; i < part; i++)
            ids[i] = assembly->gap ? assembly->gap : assembly->ids[done + i];
        outbox_notify(peer, header, ids, part * sizeof *ids);
    }
}

static bool is_called_off(const struct assembly *assembly)
{
    return assembly->convocation->summons && envelope_is_ended(assembly->convocation->summons);
}

static bool has_answered(void *subject)
{
    struct assembly *assembly = subject;
    list_for_each (item, &assembly->context->introductions) {
        assembly->found = container_of(item, struct introduction, link);
        if (assembly->found->peer == assembly->awaited &&
            assembly->found->key == assembly->convocation->key)
            return true;
    }
    assembly->found = NULL;
    return assembly->awaited->state >= PEER_LEFT || is_called_off(assembly);
}

/* The gap will blame the rank that was awaited, so the true cause has to get there first. */
static void spread_breach(const struct envelope *summons)
{
    breach_end_collectives(summons->comm, summons->tag);
    breach_flush(summons->comm);
}

/* Takes the ids from `at` on that one packet has. */
static int take_packet(struct assembly *assembly, size_t at, size_t count)
{
    if (!assembly->awaited) return SINEW_ERR_MEMORY;
    progress_until(assembly->context, has_answered, assembly, SINEW_FOREVER);
    struct introduction *found = assembly->found;
    if (!found && is_called_off(assembly)) spread_breach(assembly->convocation->summons);
    if (!found) return SINEW_ERR_PEER;
    bool agrees = found->digest == digest_of(assembly->convocation) && found->count == count;
    for (size_t i = 0; agrees && i < count; i++) {
        if (found->ids[i] >= COMM_IDS) note_gap(assembly, found->ids[i]);
        if (assembly->ids) assembly->ids[at + i] = found->ids[i];
    }
    list_remove(&found->link);
    free(found);
    return agrees ? SINEW_OK : SINEW_ERR_MISMATCH;
}

static void spread_ids(struct assembly *assembly)
{
    int size = assembly->convocation->size;
    for (int known = 1; known < size;) {
        size_t count = min_size(known, size - known);
        pass_back(assembly, known, count);
        assembly->awaited = peer_at(assembly, known);
        int result = SINEW_OK;
        for (size_t done = 0; result == SINEW_OK && done < count; done += IDS_PER_PACKET)
            result = take_packet(assembly, known + done, min_size(count - done, IDS_PER_PACKET));
        if (result != SINEW_OK) note_gap(assembly, GAP(result, rank_at(assembly, known)));
        known += (int)count;
    }
}

static int explain_gap(const struct assembly *assembly)
{
    int rank = (int)(assembly->gap & GAP_RANK_MASK);
    int code = -(int)(assembly->gap >> 26 & 31);
    if (code == SINEW_ERR_MISMATCH)
        return fail(code, "rank %d of the new communicator and another list different members",
                    rank);
    const struct convocation *convocation = assembly->convocation;
    if (is_called_off(assembly)) return fail_breach(&convocation->summons->comm->breach);
    if (code == SINEW_ERR_PEER && rank < convocation->size) {
        const struct peer *peer = assembly->context->peers[convocation->members[rank]];
        if (peer && peer->state != PEER_OPEN) return fail_peer(peer);
        return fail(code, "rank %u was lost, or did not join the new communicator",
                    convocation->members[rank]);
    }
    return fail(code, "rank %d of the new communicator did not join it: %s", rank,
                sinew_strerror(code));
}

int comm_convene(struct context *context, const struct convocation *convocation, sinew_comm **made)
{
    struct assembly assembly = {context, convocation, .rank = 0};
    while (convocation->members[assembly.rank] != context->self) assembly.rank++;
    sinew_comm *comm = NULL;
    assembly.ids = calloc(convocation->size, sizeof *assembly.ids);
    int result = assembly.ids
                     ? layers_build(context, convocation->members, convocation->size, &comm)
                     : SINEW_ERR_MEMORY;
    if (result == SINEW_OK) {
        assembly.ids[0] = comm->id;
        comm->key = convocation->key;
    } else {
        assembly.gap = GAP(result, assembly.rank);
    }
    spread_ids(&assembly);
    if (!assembly.gap && comm) {
        for (int distance = 0; distance < comm->size; distance++)
            comm->ids[rank_at(&assembly, distance)] = assembly.ids[distance];
        *made = comm;
    } else if (comm) {
        comm_dissolve(comm);
    }
    free(assembly.ids);
    return assembly.gap ? explain_gap(&assembly) : SINEW_OK;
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
