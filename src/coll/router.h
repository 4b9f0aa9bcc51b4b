/* Bruck's routing in any radix, for slots of any length.
 *
 * The members stand in a ring. Each has a slot j for the member `shift + stride * j` places on, and
 * ends with the slot j of the member as far back. A slot makes one hop for each digit of j that is
 * not zero, in one message with all the other slots that make that hop. So a radix of 2 sends the
 * fewest messages, and a radix of the slot count sends each slot straight. Lengths travel with the
 * data, and only slots that are between hops take up scratch memory. */
#pragma once

#include "coll/messages.h"
#include "util/scratch.h"

struct router;

struct router_ops {
    int (*rank_at)(const struct router *router, int place);
    /* This member's own slots, asked for as they leave. */
    size_t (*measure)(struct router *router, int slot);
    void (*write)(struct router *router, int slot, char *to);
    /* A slot has come to its end. Unless it is in its landing place, it lasts only for the call. */
    void (*arrive)(struct router *router, int slot, const char *data, size_t bytes);
    /* May be NULL. Room into which the slot can be received, should it travel alone. */
    struct iovec (*landing)(struct router *router, int slot);
};

struct ring_shape {
    int size;
    int place; /* this member's */
    int shift; /* with none, slot 0 stays where it is and is never asked for */
    int stride;
    int slots;
    int radix;
    int batch; /* hops of one digit that are under way together */
};

struct router {
    struct flight flight;
    const struct router_ops *ops;
    struct ring_shape ring;
    unsigned channel;
    size_t padding; /* the least that a slot takes up in a message */

    int64_t weight; /* of the digit being routed */
    int first;      /* the batch under way: these values of the digit */
    int end;
    struct scratch outgoing;
    struct scratch *held;   /* by slot */
    struct parcel *parcels; /* by hop of the batch */
};

/* A router lasts for any number of runs. After a failure it is still to be destroyed. */
int router_init(struct router *router, const struct router_ops *ops, struct ring_shape ring,
                unsigned channel);
void router_destroy(struct router *router);

/* After a failure of `router->flight`, slots stop arriving here and at the members downstream. */
void router_begin(struct router *router, struct collective *collective);

/* True when it has finished. */
bool router_step(struct router *router);

/* What routing `slots` with this radix takes. */
struct routing_cost {
    int digits;
    int messages;
    double hops; /* of the average slot */
};

struct routing_cost router_cost(int slots, int radix);
