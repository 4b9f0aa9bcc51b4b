/* Parts of Sinew that are loaded only when a job needs them. */
#pragma once

#include "util/settings.h"

/* Finds `symbol` in libsinew-NAME.so, which then stays loaded. Signal handlers that the module's
 * dependencies install as they load are undone. Fails with SINEW_ERR_UNSUPPORTED. */
int module_load(const struct settings *settings, const char *name, const char *symbol,
                const void **address);
