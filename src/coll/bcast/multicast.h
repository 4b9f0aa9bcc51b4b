/* A small broadcast between hosts, with a multicast datagram that runs ahead of the tree.
 *
 * The tree's messages all travel as ever, and are checked as ever. But a leader that hears the
 * root's datagram passes the data on without waiting for its parent, so all levels work at once.
 * Whoever misses it has the parent's copy. Nothing depends on who has joined the group, so each
 * rank decides that alone. */
#pragma once

#include "coll/team/team.h"

/* As team_broadcast(), for the data and root of the run's call. */
void multicast_broadcast(struct run *run, struct team leaders);

/* While the context still has its transports. */
void multicast_detach(sinew_comm *comm);
