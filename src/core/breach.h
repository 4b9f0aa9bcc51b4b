/* Why some of a communicator's operations can no longer finish. p2p/breach.h acts on it. */
#pragma once

#include "core/context.h"
#include "util/error.h"

enum { BREACH_TEXT_MAX = 128 };

/* Starts zeroed. */
struct breach {
    /* SINEW_ERR_ABORTED ends everything, and any other the collectives from `first_tag` on. */
    int code;
    int aborter;
    uint64_t first_tag;
    const struct peer *lost; /* the first member to be lost, if any */
    int64_t grace_ends;      /* unless 0, when the collectives under way at that loss end too */

    bool has_news; /* the other members are yet to be told, */
    bool is_told;
    uint64_t told_tag; /* of this tag */
    bool is_scheduled;
    bool needs_sweep;
    struct task task;
    uint64_t shrinks;
    char why[BREACH_TEXT_MAX];
};

static inline bool breach_ends(const struct breach *breach, enum traffic_class traffic,
                               uint64_t tag)
{
    return unlikely(breach->code) && (breach->code == SINEW_ERR_ABORTED ||
                                      (traffic == CLASS_COLLECTIVE && tag >= breach->first_tag));
}

static inline bool breach_is_abort(const struct breach *breach)
{
    return unlikely(breach->code == SINEW_ERR_ABORTED);
}

/* The error for an operation that the breach ends. */
COLD void breach_describe(const struct breach *breach);

static inline int fail_breach(const struct breach *breach)
{
    breach_describe(breach);
    if (breach->code == SINEW_ERR_MISMATCH) return SINEW_ERR_MISMATCH;
    return breach->code == SINEW_ERR_ABORTED ? SINEW_ERR_ABORTED : SINEW_ERR_PEER;
}
