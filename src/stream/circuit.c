/* A circuit flow. One rank of each host has the data first: the source, or the lowest destination.
 * It feeds the others there from its own ring, and the next host's. So the hosts form a chain, and
 * each one's link carries the data once in each direction. */
#include "stream/flow.h"
#include "stream/listener.h"
#include "stream/tap.h"

#include <stdlib.h>

enum { NOBODY = -1 };

struct circuit {
    struct builder builder;
    int source;
    bool is_destination; /* this rank */
    sinew_stream *in;
    int *feeders; /* by rank; NOBODY for all but the destinations */
};

static int host_of(const sinew_comm *comm, int rank)
{
    return comm->context->host_of[comm_member(comm, rank)];
}

/* On entry, each destination's feeder is the source. */
static int choose_feeders(const sinew_comm *comm, struct circuit *circuit)
{
    int *firsts = calloc(comm->context->peer_count, sizeof *firsts); /* by host: the rank, plus 1 */
    if (!firsts) return fail_memory("a flow");
    int latest = circuit->source;
    firsts[host_of(comm, latest)] = latest + 1;
    for (int rank = 0; rank < comm->size; rank++) {
        if (circuit->feeders[rank] == NOBODY) continue;
        int *first = &firsts[host_of(comm, rank)];
        circuit->feeders[rank] = *first ? *first - 1 : latest;
        if (!*first) {
            *first = rank + 1;
            latest = rank;
        }
        circuit->builder.legs_max += circuit->feeders[rank] == comm->rank;
    }
    free(firsts);
    return SINEW_OK;
}

static int check_streams(sinew_comm *comm, const struct circuit *circuit)
{
    bool is_source = comm->rank == circuit->source;
    sinew_stream *out = circuit->builder.out;
    if (is_source && out && out == circuit->in)
        return fail(SINEW_ERR_ARGUMENT, "a circuit cannot write to the stream that it reads");
    context_enter(comm->context);
    int result = is_source ? stream_check_readable(circuit->in, comm->context) : SINEW_OK;
    if (result == SINEW_OK && (out || circuit->is_destination))
        result = stream_check_writable(out, comm->context, true);
    context_leave(comm->context);
    return result;
}

static int describe(sinew_comm *comm, const int *destinations, size_t count,
                    struct circuit *circuit)
{
    if (!comm_has_rank(comm, circuit->source))
        return fail_rank(comm, "the source", circuit->source);
    if (!destinations || !count) return fail(SINEW_ERR_ARGUMENT, "a circuit needs a destination");
    circuit->feeders = malloc(comm->size * sizeof *circuit->feeders);
    if (!circuit->feeders) return fail_memory("a flow");
    for (int rank = 0; rank < comm->size; rank++) circuit->feeders[rank] = NOBODY;
    for (size_t i = 0; i < count; i++) {
        int rank = destinations[i];
        if (!comm_has_rank(comm, rank)) return fail_rank(comm, "a destination", rank);
        if (circuit->feeders[rank] != NOBODY) continue;
        circuit->feeders[rank] = circuit->source;
        circuit->is_destination |= rank == comm->rank;
        circuit->builder.digest += digest_of(circuit->source, rank);
    }
    int result = choose_feeders(comm, circuit);
    return result == SINEW_OK ? check_streams(comm, circuit) : result;
}

static int build(struct builder *builder, sinew_comm *comm, sinew_flow *flow)
{
    const struct circuit *circuit = container_of(builder, struct circuit, builder);
    bool relays = comm->rank != circuit->source;
    sinew_stream *stream = relays ? builder->out : circuit->in;
    int feeder = circuit->feeders[comm->rank];
    int result = feeder == NOBODY ? SINEW_OK
                                  : listener_create(comm, LISTEN_FOR_CIRCUIT, feeder, flow->number,
                                                    circuit->source, builder->out);
    for (int rank = 0; result == SINEW_OK && rank < comm->size; rank++) {
        if (circuit->feeders[rank] != comm->rank) continue;
        struct tap *tap = NULL;
        result = tap_create(comm, rank, stream, SINEW_UNTIL_END, relays, &tap);
        if (result != SINEW_OK) break;
        flow->type = stream->type;
        tap->report = flow_on_leg_finished;
        tap->user = flow_add_leg(flow, &tap->outlet);
    }
    return result;
}

int sinew_flow_create_circuit(sinew_comm *comm, int source, const int *destinations, size_t count,
                              sinew_stream *in, sinew_stream *out, sinew_flow **flow)
{
    if (flow) *flow = NULL;
    if (!comm) return fail_no_comm();
    struct circuit circuit = {{.out = out, .build = build}, .source = source, .in = in};
    int result = flow ? describe(comm, destinations, count, &circuit) : fail_no_place_for_flow();
    result = flow_create(comm, result, &circuit.builder, flow);
    free(circuit.feeders);
    return result;
}
