/* Counts each peer's traffic. It steps in front of the transports' and the packets' handlers, so
 * that they pay nothing while it is off. */
#pragma once

#include "core/context.h"

int statistics_check_settings(const struct settings *settings);

/* Once the transports are open and all handlers are set. */
int statistics_open(struct context *context);

/* On standard error, if the settings ask for it. */
void statistics_print(const struct context *context);
