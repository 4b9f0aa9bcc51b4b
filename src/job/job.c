#include "job/job.h"

#include "coll/alltoall/alltoall.h"
#include "coll/host/lease.h"
#include "core/progress.h"
#include "core/queue.h"
#include "core/service.h"
#include "core/trace.h"
#include "job/census.h"
#include "job/convene.h"
#include "job/layers.h"
#include "job/lifeline/vigil.h"
#include "job/parting.h"
#include "job/routes.h"
#include "job/statistics.h"
#include "p2p/p2p.h"
#include "p2p/rma/rma.h"
#include "stream/streams.h"

static int assemble(struct context *context, sinew_comm **world)
{
    int result = p2p_open(context);
    if (result == SINEW_OK) result = rma_open(context);
    if (result == SINEW_OK) result = streams_open(context);
    if (result == SINEW_OK) result = censuses_open(context);
    if (result != SINEW_OK) return result;
    leases_open(context);
    convening_open(context);
    context_enter(context);
    result = statistics_open(context);
    if (result == SINEW_OK) result = layers_build(context, NULL, (int)context->peer_count, world);
    if (result == SINEW_OK) result = parting_open(*world);
    if (result == SINEW_OK) result = routes_connect_host(context);
    const struct transport *network = context->network.transport;
    if (result == SINEW_OK && network && network->needs_attendance) result = service_hold(context);
    /* With an idle hook, the program is sure to wait in another library too. */
    context->offers_guard = context->settings.progress_thread || context->settings.hooks.idle;
    if (result == SINEW_OK && context->offers_guard &&
        (context->has_notices || (network && network->defers_sends)))
        result = service_guard(context);
    else if (network && network->defers_sends)
        service_guard_on_demand(context);
    context_leave(context);
    return result == SINEW_OK ? vigil_start(context) : result;
}

void job_take_apart(struct context *context)
{
    struct error_text error = error_save();
    vigil_stop(context);
    service_stop(context);
    queues_leave(context);
    vigil_close(context);
    rma_close(context);
    list_for_each (item, &context->comms) layers_detach(container_of(item, sinew_comm, link));
    context_disconnect(context);
    list_for_each (item, &context->comms) layers_destroy(container_of(item, sinew_comm, link));
    parting_close(context);
    censuses_close(context);
    convening_close(context);
    leases_close(context);
    streams_close(context);
    p2p_close(context);
    context_destroy(context);
    error_restore(&error);
}

int job_check_settings(const struct settings *settings)
{
    struct transport_choices choices;
    int result = catalog_choose(settings, 1, &choices);
    if (result == SINEW_OK) result = alltoall_check_settings(settings);
    if (result == SINEW_OK) result = statistics_check_settings(settings);
    return result;
}

int job_open(const struct settings *settings, int result, struct boot *boot, sinew_comm **world)
{
    struct transport_choices choices;
    struct context *context = NULL;
    struct roll roll;
    sinew_comm *comm = NULL;
    if (result == SINEW_OK) result = catalog_choose(settings, boot->size, &choices);
    if (result == SINEW_OK) result = context_create(settings, boot->rank, boot->size, &context);
    if (result == SINEW_OK) context->boot = boot;
    if (result == SINEW_OK) result = trace_open(context);
    int agreed = roll_call(boot, result, context, &choices, &roll);
    if (agreed != SINEW_OK) result = agreed;
    if (result == SINEW_OK) result = routes_open(context, &choices, &roll);
    if (result == SINEW_OK) result = vigil_open(context, roll.secret);
    if (result == SINEW_OK) result = assemble(context, &comm);
    if (result == SINEW_OK) {
        *world = comm;
        return SINEW_OK;
    }
    if (context) job_take_apart(context);
    return result;
}

int sinew_init(const sinew_config *config, sinew_comm **world)
{
    if (!world) return fail_no_output("world");
    *world = NULL;

    /* A rank with a bad setting still joins, to tell the others. */
    struct settings settings;
    struct boot *boot = NULL;
    int result = settings_load(config, &settings);
    if (result == SINEW_OK) result = job_check_settings(&settings);
    struct error_text error = error_save();
    int joined = boot_join(&settings, &boot);
    if (result != SINEW_OK) error_restore(&error);
    if (joined != SINEW_OK) return result != SINEW_OK ? result : joined;
    result = job_open(&settings, result, boot, world);
    if (result != SINEW_OK) boot->leave(boot);
    return result;
}

static bool needs_no_answers(void *subject)
{
    struct context *context = subject;
    list_for_each (item, &context->comms)
        if (!collectives_are_idle(container_of(item, sinew_comm, link))) return false;
    return rma_is_idle(context);
}

static bool has_delivered(void *subject)
{
    struct context *context = subject;
    return p2p_has_delivered(context) && streams_have_delivered(context) &&
           list_empty(&context->backlogged);
}

static bool have_network_peers_closed(void *subject)
{
    const struct context *context = subject;
    for (peer_id id = 0; id < context->peer_count; id++)
        if (context->peers[id] && context->peers[id]->state == PEER_OPEN &&
            !peer_shares_memory(context, id))
            return false;
    return true;
}

static bool wait_for(struct context *context, wait_condition *holds, int64_t deadline)
{
    return progress_until(context, holds, context,
                          deadline == NEVER ? SINEW_FOREVER : milliseconds_until(deadline));
}

bool job_wind_down(struct context *context, int64_t deadline)
{
    streams_wind_down(context);
    if (!wait_for(context, needs_no_answers, deadline)) return false;
    if (context->state == PEER_OPEN) peers_announce(context, PEER_CLOSING);
    if (!wait_for(context, has_delivered, deadline)) return false;
    peers_announce(context, PEER_LEFT);
    /* Shared memory outlives its writer, but what is in a network lasts only while both ends do. */
    return wait_for(context, has_delivered, deadline) &&
           wait_for(context, have_network_peers_closed, deadline);
}

int sinew_finalize(sinew_comm *world)
{
    if (!world) return fail_no_comm();
    if (world->ids)
        return fail(SINEW_ERR_ARGUMENT, "this is not the world: it is freed by sinew_comm_free");
    struct context *context = world->context;
    struct boot *boot = context->boot;
    if (boot->is_connection) return sinew_disconnect(world, SINEW_FOREVER);
    context_enter(context);
    job_wind_down(context, NEVER);
    int result = context->network.transport ? parting_await_all(context) : SINEW_OK;
    statistics_print(context);
    context_leave(context);
    job_take_apart(context);
    boot->leave(boot);
    return result;
}
