/* Streams and flows, as the job's life cycle sees them. */
#pragma once

#include "core/comm.h"

int streams_open(struct context *context);

/* Fails the collectives that would wait for this rank to write or read a stream. */
void streams_wind_down(struct context *context);

/* Whether all that has been committed or put has gone out. */
bool streams_have_delivered(const struct context *context);

/* Before a communicator is freed: its listeners fail, and so do the puts that have not been ended.
 */
void streams_forget(sinew_comm *comm);

/* After the transports have closed, and the communicators have gone. */
void streams_close(struct context *context);
