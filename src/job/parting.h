/* The end of a job that uses a network: no rank may go while another could still call it.
 *
 * The launcher's barrier says when that is, but a lost rank would never reach it. So the ranks
 * first pass a barrier of their own, which a loss ends; and after one, they take a census instead.
 */
#pragma once

#include "core/comm.h"

int parting_open(sinew_comm *world);
void parting_close(struct context *context);

/* With the lock, once this rank has sent everything. */
int parting_await_all(struct context *context);
