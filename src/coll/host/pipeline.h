/* A large reduction through the bulletin.
 *
 * Each share (see shares.h) is cut into slices, and a chunk is one slice of each reducer's. Every
 * rank posts its chunks. A reducer folds its slice of each, and later posts the result for others
 * to collect. In between, a whole share may be reduced across the hosts, while this host works on
 * the segments before and after it. */
#pragma once

#include "coll/blocks.h"
#include "coll/host/bulletin.h"
#include "coll/shares.h"

struct run;

/* What the caller chooses. */
struct pipeline_plan {
    const char *input;
    char *result;                /* all of it, for a collector */
    struct shares shares;        /* with `blocks`, `each` is the most that one has */
    const struct blocks *blocks; /* NULL, or by place: those take the place of the shares */
    struct sums sums;
    int first_reducer; /* a place; the others follow it round the host */
    int collector;     /* that place, EVERYONE or NOBODY */

    /* NULL, or begins a movement that reduces this rank's share of a segment across the hosts. */
    void (*cross)(struct run *run, uint32_t segment);
};

struct pipeline {
    struct pipeline_plan plan;
    int reducer;     /* this rank's number, if it is below the count of them */
    size_t slice;    /* in elements */
    uint32_t slices; /* in a share */
    uint32_t chunks;
    uint32_t lag; /* by how many chunks the results follow the inputs */

    /* The next step of each, or `end`. */
    uint32_t writing;
    uint32_t reading;
    uint32_t end;
    int found; /* posts of the step that is being read */

    uint32_t folded;                   /* chunks */
    uint32_t crossed;                  /* segments */
    bool (*crossing)(struct run *run); /* NULL, or the movement of the next segment */
};

/* The most elements that a slice can have. */
size_t pipeline_slice_max(const struct run *run, int reducers);

void pipeline_begin(struct run *run, const struct pipeline_plan *plan);
