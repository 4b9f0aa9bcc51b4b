/* Assembles the layers into a context, and takes them apart again. */
#pragma once

#include "boot/boot.h"
#include "core/context.h"

/* Checks what settings_load() cannot. */
int job_check_settings(const struct settings *settings);

/* `result` is this rank's so far: one that has failed still takes part, to tell the others. */
int job_open(const struct settings *settings, int result, struct boot *boot, sinew_comm **world);

/* With the lock: delivers what was sent, and tells the peers. False if `deadline` came first. */
bool job_wind_down(struct context *context, int64_t deadline);

/* Without the lock. Leaves sinew_last_error() as it is. */
void job_take_apart(struct context *context);
