/* The Unix socket beside each channel. It carries the greetings that hand over the segments, then
 * wakes a sleeping peer, and by closing tells of the peer's end. Sockets are abstract and segments
 * anonymous, so a killed job leaves nothing behind. */
#pragma once

#include "transport/shm/state.h"

/* Sets the transport's address and descriptor. */
int sockets_listen(struct shm *shm);
void sockets_close(struct shm *shm);

int sockets_connect(struct transport *transport, const struct link_params *params,
                    struct link **link);
void sockets_disconnect(struct link *link);

/* Accepts, greets and notices ends. Returns how many things happened. */
int sockets_attend(struct shm *shm);
