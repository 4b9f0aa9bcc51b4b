/* The all-to-all, as the layers above and the collectives built on it see it. */
#pragma once

#include "coll/alltoall/state.h"

int alltoall_check_settings(const struct settings *settings);

/* After the communicator's board. Destroying goes with creating, even where that failed. */
int alltoall_create(sinew_comm *comm);
void alltoall_destroy(sinew_comm *comm);

/* Sets all but the blocks. */
void alltoall_init(struct alltoall *alltoall, sinew_comm *comm, enum collective_kind kind);

/* Posts `model`, whose blocks have been checked. Unless it is a plan's, their arrays are copied if
 * they have to outlast the call. */
int alltoall_post(struct alltoall *model, sinew_request **request);
