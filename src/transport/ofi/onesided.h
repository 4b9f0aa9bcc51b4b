/* Put, get, flush and atomics, by libfabric's RMA and atomic calls. */
#pragma once

#include "transport/ofi/link.h"

int onesided_put(struct link *base, const struct transfer *transfer);
int onesided_get(struct link *base, const struct transfer *transfer);
int onesided_flush(struct link *base, struct completion *completion);
int onesided_atomic(struct link *base, const struct atomic *atomic);
bool onesided_has_atomic(struct transport *transport, enum atomic_op op, sinew_type type);
