#include "stream/flow.h"

#include "stream/listener.h"

/* Gives every rank a failure if any has one. */
static int agree(sinew_comm *comm, int result, uint64_t digest)
{
    struct fault own = {0};
    fault_keep(&own, result);
    uint64_t failure = result == SINEW_OK ? 0 : (uint64_t)-result << 32 | comm->rank;
    uint64_t votes[] = {failure, digest, ~digest};
    result = sinew_allreduce(comm, SINEW_IN_PLACE, votes, COUNT_OF(votes), SINEW_UINT64, SINEW_MAX,
                             NULL);
    if (own.code != SINEW_OK) return fault_raise(&own);
    if (result != SINEW_OK) return result;
    if (votes[0])
        return fail(-(int)(votes[0] >> 32),
                    "rank %u could not make the flow, and its error says why", (uint32_t)votes[0]);
    if (votes[1] == ~votes[2]) return SINEW_OK;
    return fail(SINEW_ERR_MISMATCH, "the ranks describe the flow differently");
}

static void free_if_finished(sinew_flow *flow)
{
    if (!flow->is_closed || flow->legs_open) return;
    int result = SINEW_OK;
    for (size_t i = 0; result == SINEW_OK && i < flow->leg_count; i++)
        result = fault_raise(&flow->legs[i].fault);
    if (flow->closing) errand_release(flow->closing, result);
    streams_free(flow->branches);
    streams_free(flow);
}

struct leg *flow_add_leg(sinew_flow *flow, struct outlet *outlet)
{
    struct leg *leg = &flow->legs[flow->leg_count++];
    *leg = (struct leg){.flow = flow, .outlet = outlet};
    flow->legs_open++;
    return leg;
}

void flow_on_leg_finished(void *subject, int result)
{
    struct leg *leg = subject;
    fault_keep(&leg->fault, result);
    leg->outlet = NULL;
    leg->flow->legs_open--;
    free_if_finished(leg->flow);
}

static int build(sinew_comm *comm, struct builder *builder, sinew_flow **built)
{
    struct streams *streams = comm->context->streams;
    struct directory *directory = directory_of(comm);
    if (!directory) return SINEW_ERR_MEMORY;
    uint64_t number = directory->flows++;
    sinew_flow *flow =
        streams_allocate(streams, sizeof *flow, builder->legs_max * sizeof(struct leg));
    if (!flow) return SINEW_ERR_MEMORY;
    flow->streams = streams;
    flow->number = number;
    flow->type = SINEW_UINT8;
    *built = flow;
    return builder->build(builder, comm, flow);
}

static void launch(sinew_flow *flow)
{
    for (size_t i = 0; i < flow->leg_count; i++)
        if (flow->legs[i].outlet)
            outlet_open(flow->legs[i].outlet, SPACE_FLOWS, flow->number, flow->type);
    streams_need_service(flow->streams);
}

static void scrap(sinew_comm *comm, sinew_flow *flow, int result)
{
    listeners_fail(comm, SPACE_FLOWS, flow->number, result);
    for (size_t i = 0; i < flow->leg_count; i++)
        if (flow->legs[i].outlet) outlet_close(flow->legs[i].outlet, result);
    flow->is_closed = true;
    free_if_finished(flow);
}

/* The first agreement comes before any effect. After the second, every destination listens. */
int flow_create(sinew_comm *comm, int checked, struct builder *builder, sinew_flow **created)
{
    int result = agree(comm, checked, builder->digest);
    if (result != SINEW_OK) return result;
    sinew_flow *flow = NULL;
    context_enter(comm->context);
    result = build(comm, builder, &flow);
    context_leave(comm->context);

    struct fault fault = {0};
    fault_keep(&fault, agree(comm, result, 0));
    context_enter(comm->context);
    if (flow && fault.code == SINEW_OK) {
        launch(flow);
        *created = flow;
    } else if (flow) {
        scrap(comm, flow, fault.code);
    }
    if (builder->out) {
        stream_fail(builder->out, fault_raise(&fault));
        stream_end(builder->out);
    }
    context_leave(comm->context);
    return fault_raise(&fault);
}

static void explain_closing(const sinew_request *request)
{
    const sinew_flow *flow = errand_subject(request);
    const struct leg *leg = flow->legs;
    while (!leg->outlet) leg++;
    outlet_explain(leg->outlet, "a flow that is closing");
}

int sinew_flow_close(sinew_flow *flow, sinew_request **request)
{
    static const struct request_ops ops = {.explain = explain_closing};
    if (request) *request = NULL;
    if (!flow) return SINEW_OK;
    struct context *context = flow->streams->context;
    context_enter(context);
    struct errand *closing = flow->closing = errand_create(flow->streams);
    if (closing) errand_bind(closing, &ops, flow);
    for (size_t i = 0; flow->branches && i < flow->leg_count; i++)
        if (flow->legs[i].outlet)
            courier_end(container_of(flow->legs[i].outlet, struct courier, outlet), SINEW_OK);
    flow->is_closed = true;
    free_if_finished(flow);
    int result = closing ? request_hand_over(&closing->request, request) : fail_memory("a request");
    context_leave(context);
    return result;
}
