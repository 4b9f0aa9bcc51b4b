/* What some hosts saw. It is JSON, so that it travels as it is:
 *
 *     {"hosts": COUNT, "seconds": THEIR_SUM, "counters": {NAME: {"min", "max", "sum", "nics"}},
 *      "nodes": [{"hostname", "procid", "seconds", "times": [SECONDS],
 *                 "nics": {NIC: {"deltas": {NAME: CHANGE}, "series": {NAME: [CHANGE_SO_FAR]}}}}]}
 *
 * Only "counters" has those that did not change, and "nodes" is empty unless it will be printed. */
#pragma once

#include "common/json.h"
#include "counters/sampler.h"

json_t *summary_of_nothing(void);
json_t *summary_of_host(const struct sampler *sampler, long index);

/* Takes over `more`, which may be NULL. */
void summary_merge(json_t *summary, json_t *more);

static inline json_int_t integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}
