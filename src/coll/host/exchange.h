/* An all-to-all among the ranks of one host, through their board. Each lane takes as many turns as
 * its two blocks need, and at least one. */
#pragma once

#include "coll/host/board.h"

/* Sets the lane's sink for a block of `bytes`, or returns false to discard it. */
typedef bool block_placer(struct collective *collective, struct lane *lane, size_t bytes);

struct host_exchange {
    struct collective *collective;
    block_placer *place;
    int awaited_by;   /* how many of the host's first ranks to wake; all, unless lowered */
    bool may_be_last; /* it has begun, and not yet had to wait */
};

enum sources {
    SOURCES_STAY,
    SOURCES_ARE_SINKS,   /* a piece leaves before the one that replaces it comes */
    SOURCES_LACK_MEMORY, /* there are none, and the others fail too */
};

/* Begins each lane's first turn, after the caller has set the sources. */
void host_exchange_begin(struct host_exchange *exchange, struct collective *collective,
                         block_placer *place, enum sources sources);

/* Before the first step: false until the size of every lane's block is in `sizes`, by rank. */
bool host_exchange_peek(struct host_exchange *exchange, size_t *sizes);

/* True when every block has arrived and the sources are free again. */
bool host_exchange_step(struct host_exchange *exchange);
