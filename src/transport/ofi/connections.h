/* Connections between peers, for a provider whose endpoints each lead to one. */
#pragma once

#include "transport/ofi/link.h"

/* Opens the fabric's queues, listens at the address of each of `devices`, and sets the transport's
 * address and descriptor. */
int connections_open(struct fabric *fabric, struct fi_info *devices);

/* Links have been hung up already. */
void connections_close(struct fabric *fabric);

int connections_link(struct fabric *fabric, const struct link_params *params,
                     struct fabric_link **link);

/* Closes an ended link's connection, which fails whatever is posted on it. */
void connections_hang_up(struct fabric_link *link);

/* Accepts peers and notices their end. Returns how many things happened. */
int connections_attend(struct fabric *fabric);

/* Whether `progress` should attend, as it should now and then even if nobody else does. */
bool connections_are_due(struct fabric *fabric);

bool connections_arm(struct fabric *fabric);
