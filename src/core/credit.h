/* Credits bound the memory that a receiver spends on messages it has not asked for yet.
 *
 * Half of the budget is shared out evenly at the start. The rest widens the windows of the peers
 * that run dry, so a few busy peers of a large job are not held to a small share. When none is
 * left, they give back what they are not using. */
#pragma once

#include "core/peer.h"

/* `budget` is the same on all ranks. */
void credits_open(struct context *context, size_t budget);

/* Covers the receiver's records of a message, and its share of the index. */
enum { ENVELOPE_COST = 288 };

static inline size_t credit_cost(size_t payload_bytes)
{
    return ENVELOPE_COST + payload_bytes;
}

/* Large payloads leave this much for envelopes, so that later messages can still be matched. */
static inline size_t credit_reserve(const struct context *context)
{
    return context->first_credit / 2;
}

static inline bool credit_covers(const struct peer *peer, enum traffic_class traffic, size_t bytes)
{
    return peer->credit[traffic].available >= bytes;
}

static inline void credit_spend(struct peer *peer, enum traffic_class traffic, size_t cost)
{
    peer->credit[traffic].available -= cost;
}

/* After credit_covers() has said no. */
void credit_ask(struct peer *peer, enum traffic_class traffic);

/* Whether to give up waiting for `bytes` of credit: the window is too small for them, or the peer
 * is not taking its messages and may need this one first. Each refusal answers for one message. */
static inline bool credit_is_hopeless(struct peer *peer, enum traffic_class traffic, size_t bytes)
{
    struct credit *credit = &peer->credit[traffic];
    bool hopeless = credit->refused || bytes > credit->allowed;
    credit->refused = false;
    return hopeless;
}

/* A rank that is gone answers no recall. So it gives up its credit once it has sent everything, and
 * that of a lost one is written off. */
void credits_give_up(struct peer *peer);
void credits_write_off(struct peer *peer);

COLD void credit_repay(struct peer *peer, enum traffic_class traffic);

/* A message from `peer` no longer takes up memory here. */
static inline void credit_return(struct peer *peer, enum traffic_class traffic, size_t cost)
{
    struct credit *credit = &peer->credit[traffic];
    credit->owed += cost;
    if (unlikely(credit->owed >= peer->context->first_credit / 4 || credit->starved))
        credit_repay(peer, traffic);
}
