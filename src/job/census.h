/* Has a communicator's living members agree on a set of marks, whoever is lost meanwhile.
 *
 * Each reports its marks to the lowest rank that it believes present, which joins them and answers
 * all. If that one is lost, the next takes over and asks every member first: one that has a verdict
 * already gives it, even from outside the census, so that all who live on have the same. */
#pragma once

#include "core/comm.h"

int censuses_open(struct context *context);
void censuses_close(struct context *context);

/* Marks are a bit for each rank, which says that it is absent, and then one for each flag. */
enum census_flag { CENSUS_LACKS_MEMORY, CENSUS_NEEDS_ANOTHER_TRY, CENSUS_NO_FLAG };

static inline bool marks_have(const uint8_t *marks, int index)
{
    return marks[index / 8] >> index % 8 & 1;
}

/* Needs the lock. All members give the same `key`, which no other census has, and the same
 * `earlier` verdict or NULL: the ranks that it marks take no part. Among ranks that are finalizing,
 * only those that have gone count as absent.
 *
 * Returns the verdict, which has the flags of all that it counts, and may mark this rank. A rank
 * with no memory for the census raises that flag itself. A verdict that has it, or marks this rank,
 * lasts while the lock is held; any other, as long as the context. */
const uint8_t *census_take(sinew_comm *comm, uint64_t key, const uint8_t *earlier,
                           enum census_flag flag);
