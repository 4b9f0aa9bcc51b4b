/* The emulation of one-sided operations, at the origin; exposure.c is its other end.
 *
 * A request's tag is the exposure's serial number and its value the offset. One that asks a
 * question has the handle for the answer in its route, and an answer has it as its tag. */
#pragma once

#include "p2p/rma/operation.h"

#define NO_QUESTION (UINT64_MAX >> 8)

static inline uint64_t route_question(uint64_t route)
{
    return route >> 8;
}

void packets_open(struct context *context);

/* These answer as those of nic.h do. */
int packets_move(struct operation *operation, sinew_piece *piece);
int packets_flush(struct operation *operation);
int packets_atomic(struct operation *operation);

/* Fails the questions that `peer` will now never answer. */
void packets_abandon(struct peer *peer);

#define fail_access(rank)                                                                          \
    fail(SINEW_ERR_ACCESS, "rank %u has revoked the grant or freed the window, or never made it",  \
         (unsigned)(rank))
