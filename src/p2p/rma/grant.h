/* Grants: one buffer, open to one peer until it is revoked.
 *
 * An adapter answers a revoked key by breaking the connection. So the user's key holds only the
 * serial number, and the adapter's goes to the grantee in a packet, as does the revocation. Without
 * it the grantee uses packets, which the owner checks and refuses politely. */
#pragma once

#include "p2p/rma/state.h"

void grants_open(struct context *context);

/* Frees what is known of a peer's grants. */
void grants_forget(struct remote *remote);
