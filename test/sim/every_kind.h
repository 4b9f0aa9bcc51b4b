/* A job's body that checks all the collectives but the all-to-all. */
#pragma once

#include <sinew.h>

/* `user` points to a seed, as an int. */
void check_every_kind(sinew_comm *comm, void *user);
