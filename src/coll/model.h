/* The cost model, from which the collectives take their thresholds. Its inputs are the same on all
 * ranks, so they reach the same choices without a word. */
#pragma once

#include "core/context.h"

/* In nanoseconds. */
struct model {
    double latency;  /* of a small message, one way */
    double overhead; /* the processor time that a message takes, at both ends together */
    double per_byte; /* on a host's link */
    double copy_per_byte;
    double gap;        /* the least time between two messages on a host's link */
    int crowding;      /* ranks for each processor, rounded up */
    bool is_offloaded; /* the adapter moves the bytes, and not the processor */
};

/* For the context's network, from a table or the settings. */
struct model model_of(const struct context *context);

/* The quickest radix for routing `slots` of `slot_bytes`, when `routers` share each host's link. */
int model_radix(const struct model *model, int slots, double slot_bytes, int routers);

/* The rest are for a team of `size`, and `bytes` is all that the collective moves. */

struct broadcast_shape {
    int radix;      /* of a tree, or 1 for a chain */
    size_t segment; /* never 0 */
};

struct broadcast_shape model_broadcast(const struct model *model, int size, size_t bytes);

/* The time that a multicast saves where it runs ahead of that tree; perhaps 0. */
double model_multicast_gain(const struct model *model, int size, size_t bytes);

/* The radix of the tree for a gather or a scatter. */
int model_gather(const struct model *model, int size, size_t bytes);

/* Over recursive doubling or a tree, when so many `teams` share each host's link. */
bool model_prefers_halving(const struct model *model, int size, size_t bytes, int teams,
                           bool has_root);

/* How many of a host's ranks may each send a share of a reduction, before their messages get too
 * small to fill the link. */
size_t model_reducers(const struct model *model, size_t bytes);

/* How many segments a reduction should have, so that one crosses the network while the hosts work
 * on others. */
size_t model_segments(const struct model *model, int size, size_t bytes);

/* Over Bruck's rounds. */
bool model_prefers_ring(const struct model *model, int size, size_t bytes);

/* Whether a block is cheaper to copy at both ends than to send by itself. */
bool model_prefers_bundles(const struct model *model, size_t block_bytes);
