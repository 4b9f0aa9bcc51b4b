/* A packet flow: a pipe from each source to each of its destinations. All ids for one destination
 * end in one stream, so they can share a pipe and still stall no id that goes elsewhere. */
#include "core/buffer.h"
#include "stream/flow.h"
#include "stream/listener.h"

#include <inttypes.h>
#include <stdlib.h>

/* What this rank has to do with another. */
struct partner {
    bool is_source;
    bool is_destination;
    struct leg *leg;
};

struct table {
    struct builder builder;
    const sinew_route *routes;
    size_t count;
    size_t own_count;         /* of the routes from this rank */
    struct partner *partners; /* by rank */
    bool all_are_sources;
};

static bool leaves(const sinew_route *route, const sinew_comm *comm)
{
    return route->source == comm->rank || route->source == SINEW_ANY_RANK;
}

static int note_route(const sinew_comm *comm, const sinew_route *route, struct table *table)
{
    if (!comm_has_rank(comm, route->source) && route->source != SINEW_ANY_RANK)
        return fail_rank(comm, "a source", route->source);
    if (!comm_has_rank(comm, route->destination))
        return fail_rank(comm, "a destination", route->destination);
    if (route->id == SINEW_ANY_TAG)
        return fail(SINEW_ERR_ARGUMENT, "an id cannot be SINEW_ANY_TAG");
    table->builder.digest += digest_of(digest_of(route->id, route->source), route->destination);
    if (leaves(route, comm)) {
        table->own_count++;
        table->builder.legs_max += !table->partners[route->destination].is_destination;
        table->partners[route->destination].is_destination = true;
    }
    if (route->destination != comm->rank) return SINEW_OK;
    if (route->source == SINEW_ANY_RANK)
        table->all_are_sources = true;
    else
        table->partners[route->source].is_source = true;
    return table->builder.out ? SINEW_OK
                              : fail(SINEW_ERR_ARGUMENT, "a destination's stream is NULL");
}

static int describe(sinew_comm *comm, struct table *table)
{
    if (!table->routes && table->count) return fail(SINEW_ERR_ARGUMENT, "the routes are NULL");
    table->partners = calloc(comm->size, sizeof *table->partners);
    int result = table->partners ? SINEW_OK : fail_memory("a flow");
    for (size_t i = 0; result == SINEW_OK && i < table->count; i++)
        result = note_route(comm, &table->routes[i], table);
    if (result != SINEW_OK || !table->builder.out) return result;
    context_enter(comm->context);
    result = stream_check_writable(table->builder.out, comm->context, false);
    context_leave(comm->context);
    return result;
}

static int compare_branches(const void *left, const void *right)
{
    const struct branch *one = left, *other = right;
    if (one->id != other->id) return one->id < other->id ? -1 : 1;
    return (one->leg > other->leg) - (one->leg < other->leg);
}

static void list_branches(const sinew_comm *comm, const struct table *table, sinew_flow *flow)
{
    struct branch *branches = flow->branches;
    for (size_t i = 0, count = 0; i < table->count; i++)
        if (leaves(&table->routes[i], comm))
            branches[count++] = (struct branch){table->routes[i].id,
                                                table->partners[table->routes[i].destination].leg};
    qsort(branches, table->own_count, sizeof *branches, compare_branches);
    for (size_t i = 0; i < table->own_count; i++)
        if (i == 0 || compare_branches(&branches[i], &branches[flow->branch_count - 1]) != 0)
            branches[flow->branch_count++] = branches[i];
}

static int build(struct builder *builder, sinew_comm *comm, sinew_flow *flow)
{
    struct table *table = container_of(builder, struct table, builder);
    flow->branches = streams_allocate(flow->streams, 0, table->own_count * sizeof(struct branch));
    int result = flow->branches ? SINEW_OK : SINEW_ERR_MEMORY;
    for (int rank = 0; result == SINEW_OK && rank < comm->size; rank++) {
        struct partner *partner = &table->partners[rank];
        struct courier *courier = NULL;
        if (partner->is_source || table->all_are_sources)
            result =
                listener_create(comm, LISTEN_FOR_PACKETS, rank, flow->number, rank, builder->out);
        if (result == SINEW_OK && partner->is_destination)
            result = courier_create(comm, rank, &courier);
        if (!courier) continue;
        courier->report = flow_on_leg_finished;
        courier->user = partner->leg = flow_add_leg(flow, &courier->outlet);
    }
    if (result == SINEW_OK) list_branches(comm, table, flow);
    return result;
}

int sinew_flow_create_packet(sinew_comm *comm, const sinew_route *routes, size_t count,
                             sinew_stream *out, sinew_flow **flow)
{
    if (flow) *flow = NULL;
    if (!comm) return fail_no_comm();
    struct table table = {{.out = out, .build = build}, .routes = routes, .count = count};
    int result = flow ? describe(comm, &table) : fail_no_place_for_flow();
    result = flow_create(comm, result, &table.builder, flow);
    free(table.partners);
    return result;
}

/* The first whose id is not lower. */
static size_t find_branch(const sinew_flow *flow, uint64_t id)
{
    size_t low = 0;
    for (size_t high = flow->branch_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (flow->branches[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int sinew_flow_send(sinew_flow *flow, uint64_t id, const void *data, size_t bytes,
                    sinew_request **request)
{
    if (request) *request = NULL;
    if (!flow) return fail(SINEW_ERR_ARGUMENT, "the flow is NULL");
    if (!flow->branches)
        return fail(SINEW_ERR_ARGUMENT, "a circuit takes its data from its stream");
    size_t at = find_branch(flow, id);
    if (at == flow->branch_count || flow->branches[at].id != id)
        return fail(SINEW_ERR_ARGUMENT, "the flow has no route for id %" PRIu64 " from this rank",
                    id);
    int result = buffer_check("packet", data, bytes);
    if (result != SINEW_OK) return result;

    struct context *context = flow->streams->context;
    context_enter(context);
    struct errand *errand = errand_create(flow->streams);
    for (; errand && at < flow->branch_count && flow->branches[at].id == id; at++) {
        const struct leg *leg = flow->branches[at].leg;
        if (leg->outlet)
            courier_send(container_of(leg->outlet, struct courier, outlet), errand, id, data,
                         bytes);
        else
            request_note_failure(&errand->request, fault_raise(&leg->fault));
    }
    if (errand) errand_release(errand, SINEW_OK);
    result = errand ? request_hand_over(&errand->request, request) : SINEW_ERR_MEMORY;
    context_leave(context);
    return result;
}
