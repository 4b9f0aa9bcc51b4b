/* Direct transfers, as libfabric's tagged messages. */
#pragma once

#include "transport/ofi/link.h"

bool direct_is_possible(const struct fi_info *info);

int direct_receive(struct link *base, const struct transfer *transfer);
int direct_send(struct link *base, const struct transfer *transfer);
void direct_cancel(struct link *base, struct completion *completion);

/* Cancels all of an ended link's receives. */
void direct_abandon(struct fabric_link *link);
