/* Runs one all-to-all from its first stage to its last. */
#pragma once

#include "coll/alltoall/state.h"

/* Readies `alltoall` for an exchange of its blocks, which are spelt out. Its `stage` does the rest.
 */
void run_ready(struct alltoall *alltoall);

/* False until run_is_on_board() can be asked. */
static inline bool run_settle(struct alltoall *alltoall)
{
    const sinew_comm *comm = alltoall->collective.comm;
    struct workspace *workspace = workspace_of(comm);
    if (workspace->algorithm != &bundled_algorithm) return true;
    if (!board_settle_one_host(&alltoall->collective)) return false;
    if (unlikely(comm->collectives->placement.host_count == 1 && !board_joins_all(comm)))
        workspace->algorithm = &linear_algorithm;
    return true;
}

static inline bool run_is_on_board(const struct alltoall *alltoall)
{
    const sinew_comm *comm = alltoall->collective.comm;
    return workspace_of(comm)->algorithm == &bundled_algorithm && board_joins_all(comm);
}

/* In place of the first stage, for one that is. Only blocks that stay include this rank's own. */
void run_begin_on_board(struct alltoall *alltoall, enum sources sources);
