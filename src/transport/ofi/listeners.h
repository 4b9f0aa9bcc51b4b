/* Where a connected fabric takes calls: a passive endpoint at each of its addresses. */
#pragma once

#include "transport/ofi/fabric.h"
#include "util/addresses.h"

struct listeners {
    size_t count;
    struct listener {
        struct fid_pep *endpoint;
        int socket; /* libfabric's, or -1 if it was not found */
    } entries[ADDRESSES_MAX];
};

/* Listens at the address of each of `devices`, and sets the transport's address. */
int listeners_open(struct listeners *listeners, struct fabric *fabric, struct fi_info *devices);

/* Refuses the calls that libfabric has yet to accept, and all later ones. */
void listeners_stop(struct listeners *listeners);

void listeners_close(struct listeners *listeners);
