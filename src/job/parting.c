#include "job/parting.h"

#include "boot/boot.h"
#include "core/outbox.h"
#include "core/progress.h"
#include "core/service.h"
#include "job/census.h"
#include "job/lifeline/vigil.h"

#include <stdlib.h>

/* A packet's tag has a bit for the round of the barrier, or this one. */
#define AFTER_LOSS (UINT64_C(1) << 63)
#define KEY_OF_PARTING UINT64_C(0x9a27)

struct parting {
    sinew_comm *world;
    uint64_t heard;
    int64_t distance; /* of the round under way, which is also its bit */
    bool has_taken_census;
};

static void on_packet(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    (void)payload, (void)bytes;
    struct parting *parting = peer->context->parting;
    if (peer->id < (peer_id)parting->world->size) parting->heard |= header->tag;
}

int parting_open(sinew_comm *world)
{
    struct parting *parting = world->context->parting = calloc(1, sizeof *parting);
    if (!parting) return fail_memory("a context");
    parting->world = world;
    world->context->handlers[PACKET_PARTING] = on_packet;
    return SINEW_OK;
}

void parting_close(struct context *context)
{
    free(context->parting);
}

static bool follows_loss(const struct context *context)
{
    return context->parting->world->breach.lost || context->parting->heard & AFTER_LOSS ||
           vigil_has_seen_loss(context);
}

static struct peer *peer_at(const struct parting *parting, int64_t distance)
{
    const sinew_comm *world = parting->world;
    return peer_get(world->context, (world->rank + distance + world->size) % world->size);
}

static void tell(const struct parting *parting, int64_t distance, uint64_t tag)
{
    struct peer *peer = peer_at(parting, distance);
    if (peer) outbox_notify(peer, (struct header){route_make(PACKET_PARTING, 0), tag, 0}, NULL, 0);
}

static bool has_round_ended(void *subject)
{
    struct parting *parting = subject;
    const struct peer *awaited = peer_at(parting, -parting->distance);
    if (awaited && awaited->is_gone && !(parting->heard & parting->distance))
        parting->heard |= AFTER_LOSS;
    return parting->heard & parting->distance || follows_loss(parting->world->context);
}

static bool has_flushed(void *context)
{
    return list_empty(&((struct context *)context)->backlogged);
}

static void take_census(struct parting *parting)
{
    sinew_comm *world = parting->world;
    parting->has_taken_census = true;
    for (int64_t distance = 1; distance < world->size; distance *= 2)
        tell(parting, distance, AFTER_LOSS);
    census_take(world, KEY_OF_PARTING, NULL, CENSUS_NO_FLAG);
    progress_until(world->context, has_flushed, world->context, SINEW_FOREVER);
}

static bool never(void *subject)
{
    (void)subject;
    return false;
}

/* A rank may be lost so late that only some have passed the barrier. They release the others. */
static void keep_moving(void *subject)
{
    struct context *context = subject;
    context_enter(context);
    progress_until(context, never, NULL, 1);
    if (context->parting->heard & AFTER_LOSS && !context->parting->has_taken_census)
        take_census(context->parting);
    context_leave(context);
}

static int pass_launchers_barrier(struct context *context)
{
    struct boot *boot = context->boot;
    int held = boot->barrier_blocks ? service_hold(context) : SINEW_OK;
    context_leave(context); /* the launcher's lock comes first */
    int result = boot->barrier(boot, keep_moving, context);
    context_enter(context);
    return result != SINEW_OK ? result : held;
}

int parting_await_all(struct context *context)
{
    struct parting *parting = context->parting;
    for (parting->distance = 1; parting->distance < parting->world->size; parting->distance *= 2) {
        if (follows_loss(context)) break;
        tell(parting, parting->distance, parting->distance);
        progress_until(context, has_round_ended, parting, SINEW_FOREVER);
    }
    if (follows_loss(context)) {
        take_census(parting);
        return SINEW_OK;
    }
    int result = pass_launchers_barrier(context);
    if (result == SINEW_OK) vigil_note_that_all_have_left(context);
    return follows_loss(context) ? SINEW_OK : result;
}
