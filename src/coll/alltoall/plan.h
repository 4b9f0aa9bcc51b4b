/* Persistent all-to-alls. */
#pragma once

#include "core/comm.h"

/* Frees those that the user has not, while the context still has its transports. */
void plans_destroy(sinew_comm *comm);
