/* A rendezvous inside a host when either buffer is from sinew_alloc(): a single copy, made by the
 * end that can see both. If both can, each copies a half. */
#pragma once

#include "p2p/receive.h"

/* Its header's tag is the sender's handle. */
struct invitation {
    struct pull pull;
    struct locator sink; /* of the pull's first byte */
    /* With a ticket, the part is whichever end's first takes the ticket out of this word. So a
     * receiver never waits for a sender that is busy elsewhere. */
    struct locator claim;
    uint64_t ticket;
};

/* Copies the first `bytes` of an offer or invites the sender to, and counts what is done in
 * `receive->received`. False if packets are to carry them. */
bool mapped_receive(struct receive *receive, size_t bytes);

/* False if the part was taken already, or cannot be mapped. */
bool mapped_accept(struct peer *peer, const struct invitation *invitation, struct buffer *source);
