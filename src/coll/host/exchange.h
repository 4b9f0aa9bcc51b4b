/* An all-to-all among the ranks of one host, through their board. A small block travels in its
 * cell. Others are staged in the arena, over as many rounds as the largest needs. */
#pragma once

#include "coll/host/board.h"

struct host_exchange {
    struct collective *collective;
    /* Where the block of `bytes` from the lane's rank belongs, or NULL to discard it. */
    char *(*place)(struct collective *collective, const struct lane *lane, size_t bytes);
    int unread;
    bool is_first_round;
    bool goes_on; /* some rank needs another round */
};

/* Writes the first round, after the caller has set each lane's source. */
void host_exchange_begin(struct host_exchange *exchange);

/* True when every block has arrived and the sources are free again. */
bool host_exchange_step(struct host_exchange *exchange);
