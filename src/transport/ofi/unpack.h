/* Checks the frames that arrive, puts them in order, and delivers their packets. */
#pragma once

#include "transport/ofi/wire.h"

struct unpacker {
    struct transport_upcalls up;
    void *owner;
    uint64_t secret;
    bool arrives_in_order;
    void *sources; /* a search tree */
    struct source *last_source;
};

/* Takes any bytes that are aligned as a frame is. */
void unpack(struct unpacker *unpacker, const void *data, size_t bytes);

void unpacker_close(struct unpacker *unpacker);
