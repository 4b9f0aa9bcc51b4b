/* Writing packets into a channel. */
#pragma once

#include "transport/shm/state.h"

int writer_send(struct link *link, struct packet *packet);
void writer_wake(struct link *link);
void writer_wake_all(struct transport *transport);
