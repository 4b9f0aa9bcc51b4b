/* A scan of the call's elements among the ranks of a host, through the bulletin or else in
 * messages. All the host's ranks make the same call. */
#pragma once

#include "coll/host/bulletin.h"

struct run;

struct scan {
    const char *input;
    char *result;
    bool is_inclusive;
    uint32_t posted;    /* pieces, or 1 for the whole */
    int found;          /* operands, so far */
    const char *own;    /* this rank's operand, for a scan of the whole */
    const char *before; /* NULL, or the piece that has come from the rank before */
};

/* From left to right. Unless it is inclusive, the first rank's `result` is left alone. */
void host_scan(struct run *run, const void *input, void *result, bool is_inclusive);
