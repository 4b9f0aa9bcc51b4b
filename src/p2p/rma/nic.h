/* The path through a network adapter. These answer DONE once they have issued, RETRY or an error.
 */
#pragma once

#include "p2p/rma/operation.h"

/* Readies local memory for a leading part of the piece. False if packets have to carry it. */
bool nic_prepare(struct operation *operation, const sinew_piece *piece);

/* Lowers `piece->bytes` to what it took. */
int nic_move(struct operation *operation, sinew_piece *piece);

int nic_flush(struct operation *operation);
int nic_atomic(struct operation *operation);

/* Whether the adapter can do every atomic on words of this width, natively or by a loop. */
bool nic_has_atomics(const struct context *context, size_t width);

void nic_close(struct context *context);
