/* Tagged messages with a stream at either end. They match as any other, and go through a pipe. */
#pragma once

#include "p2p/receive.h"
#include "stream/state.h"

/* Takes over a receive that has matched an offer, if it or the offer is streamed. */
void streamed_receive_offer(struct receive *receive, struct peer *peer, const struct offer *offer);

pipe_handler streamed_on_adopt;
