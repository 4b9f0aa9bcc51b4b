/* Writing packets into a channel. */
#pragma once

#include "transport/shm/state.h"

int writer_send(struct link *link, struct packet *packet);
void writer_wake(struct link *link);
void writer_wake_all(struct transport *transport);

/* Spends an idle moment taking the next lines of a spool back from its reader's cache, which the
 * next payload would otherwise have to wait for. `shm->claiming` is set. */
void writer_claim_lines(struct shm *shm);

/* Gives back what a channel that is ending has borrowed. */
void writer_retire(struct channel *channel);
