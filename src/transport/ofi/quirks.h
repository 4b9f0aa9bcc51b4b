/* What differs between libfabric's providers, beyond what they report themselves. */
#pragma once

#include "transport/transport.h"
#include "util/compiler.h"

struct quirks {
    const char *provider;       /* libfabric's name for it */
    const char *fabric;         /* which of its fabrics, or NULL for the first */
    size_t max_payload;         /* small enough that the provider sends a frame eagerly */
    bool connected;             /* an endpoint for each peer, in place of one for all */
    bool shares_out_devices;    /* its devices are interchangeable */
    bool aborts_without_events; /* on some errors, unless the endpoint has an event queue */
    bool cannot_sleep;          /* it has no descriptor, or one that stays readable */
    const char *refusal_advice; /* for when a device refuses to open with FI_ENOSYS */
};

/* For a name as in SINEW_TRANSPORTS, which must outlive the result. */
struct quirks quirks_of(const char *transport);

/* libfabric takes some options from the environment alone. Between these two calls it holds
 * Sinew's defaults for whatever the user has not set. Calls from other threads wait. */
void environment_enter(uint64_t secret, int job_size);
void environment_leave(void);
