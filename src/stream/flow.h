/* What circuit and packet flows share: how they are made, and their pipes out of this rank. */
#pragma once

#include "stream/courier.h"
#include "stream/stream.h"

struct leg {
    sinew_flow *flow;
    struct outlet *outlet; /* NULL once it has finished */
    struct fault fault;
};

/* One of this rank's ids, and a leg that it takes. */
struct branch {
    uint64_t id;
    struct leg *leg;
};

struct sinew_flow {
    struct streams *streams;
    uint64_t number;
    sinew_type type;         /* of what this rank sends */
    struct branch *branches; /* by id; NULL for a circuit, whose legs are taps */
    size_t branch_count;
    struct errand *closing;
    bool is_closed;
    size_t legs_open;
    size_t leg_count;
    struct leg legs[];
};

/* Makes this rank's part of a flow, which it has checked already. */
struct builder {
    uint64_t digest; /* of the description */
    size_t legs_max;
    sinew_stream *out;
    int (*build)(struct builder *builder, sinew_comm *comm, sinew_flow *flow);
};

/* Mixes a description's parts so that their order does not matter when they are added. */
static inline uint64_t digest_of(uint64_t one, uint64_t other)
{
    uint64_t mixed = (one ^ one >> 31) * 0x9e3779b97f4a7c15U + other + 1;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93U;
    return mixed ^ mixed >> 32;
}

#define fail_no_place_for_flow()                                                                   \
    fail(SINEW_ERR_ARGUMENT, "the pointer that is to get the flow is NULL")

/* Collective, and without the lock. It fails on all ranks if any rank's `checked` is a failure. */
int flow_create(sinew_comm *comm, int checked, struct builder *builder, sinew_flow **created);

/* The outlet's owner must report to flow_on_leg_finished(), with the leg. */
struct leg *flow_add_leg(sinew_flow *flow, struct outlet *outlet);
void flow_on_leg_finished(void *subject, int result);
