/* How the collectors of a job's hosts get a communicator, without the launcher. */
#pragma once

#include "counters/place.h"

#include <sinew.h>

/* Drops the command's settings from the environment, so it comes before any thread. */
void meeting_prepare(const struct place *place);

/* NULL, after a warning, if not all hosts come in time. */
sinew_comm *meeting_join(const struct place *place);

/* Removes this host's files. Any thread may call it, at any time after meeting_prepare(). */
void meeting_clear_away(void);
