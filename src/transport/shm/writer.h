/* Writing packets into a channel. */
#pragma once

#include "transport/shm/state.h"

int writer_send(struct link *link, struct packet *packet);
void writer_wake(struct link *link);

/* Gives back what a channel that is ending has borrowed. */
void writer_retire(struct channel *channel);
