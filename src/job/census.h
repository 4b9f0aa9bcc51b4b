/* Has a communicator's living members agree on a set of marks, whoever is lost meanwhile.
 *
 * Each reports its marks to the lowest rank that it believes present, which joins them and answers
 * all. If that one is lost, the next takes over and asks every member first: one that has a verdict
 * already gives it, even from outside the census, so that all who live on have the same. */
#pragma once

#include "core/comm.h"

int censuses_open(struct context *context);
void censuses_close(struct context *context);

/* A bit for each rank, which says that it is absent, and then CENSUS_FLAGS of the caller's own. */
enum { CENSUS_FLAGS = 2 };

static inline size_t marks_bytes(const sinew_comm *comm)
{
    return ((size_t)comm->size + CENSUS_FLAGS + 7) / 8;
}

static inline bool marks_have(const uint8_t *marks, int index)
{
    return marks[index / 8] >> index % 8 & 1;
}

static inline void marks_add(uint8_t *marks, int index)
{
    marks[index / 8] |= 1 << index % 8;
}

/* Needs the lock. All members give the same `key`, which no other census has, and mark the same
 * ranks; those take no part. `marks` becomes the verdict, which may mark this rank. Among ranks
 * that are finalizing, only those that have gone count as absent. */
int census_take(sinew_comm *comm, uint64_t key, uint8_t *marks);
