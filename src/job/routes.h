/* Opens the transports that the job needs, and no others: shared memory inside a host, and between
 * hosts the best network that every rank has. */
#pragma once

#include "job/roll.h"

int routes_open(struct context *context, const struct transport_choices *choices,
                const struct roll *roll);

/* Connects the ranks of this host, so that none needs another's attention before it can send, and
 * each notices another's death. */
int routes_connect_host(struct context *context);
