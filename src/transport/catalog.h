/* The transports that exist, and those that the settings allow. */
#pragma once

#include "transport/transport.h"

enum { CATALOG_MAX = 16 };

/* Best first, so that all ranks with the same settings try them in the same order. */
struct transport_choices {
    bool shm;
    bool demanded; /* named by the user, so each must be present */
    int network_count;
    char network[CATALOG_MAX][TRANSPORT_NAME_MAX];
};

int catalog_choose(const struct settings *settings, int job_size,
                   struct transport_choices *choices);

/* Opens `params->name`, loading its module if need be. */
int catalog_open(const struct transport_params *params, struct transport **transport);
