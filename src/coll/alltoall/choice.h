/* The `alltoallv` setting: NAME[:PARAMETER,...]. */
#pragma once

#include "util/settings.h"

enum algorithm_name {
    ALGORITHM_AUTO,
    ALGORITHM_LINEAR,
    ALGORITHM_BRUCK,
    ALGORITHM_PARLOGNA,
    ALGORITHM_PARLINNA,
    ALGORITHM_ASYNC,
};

struct choice {
    enum algorithm_name name;
    int radix; /* 0: the cost model's */
    int window;
    int batch;
    int pieces;
    bool is_staggered;
};

int choice_parse(const struct settings *settings, struct choice *choice);
