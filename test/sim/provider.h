/* The simulator's two transports: shared memory, and a network under whichever name is asked for.
 */
#pragma once

#include "transport/transport.h"

void providers_begin_job(int size);
void providers_end_job(void);

/* Whether something awaits the running rank's next poll. */
bool providers_have_mail(void);

int provider_open(const struct transport_params *params, struct transport **opened);
