/* A summary in the JSON that users of gather_cxi_counters expect. */
#pragma once

#include "counters/summary.h"

/* The counters that changed, by name, and the time. */
json_t *layout_summary(json_t *summary);

void layout_add_series(json_t *report, json_t *summary);
