/* Reading packets. Only the channels in recent use are polled, so idle peers cost no time. */
#pragma once

#include "transport/shm/state.h"

int reader_progress(struct transport *transport);
bool reader_arm(struct transport *transport);

/* Stops polling the channels that were silent since the last review, and resumes any with packets.
 */
void reader_review(struct shm *shm);

/* Delivers all that the peer wrote before it went. */
void reader_drain(struct channel *channel);
bool reader_prepare_to_doze(struct transport *transport);
void reader_doze(struct transport *transport, int64_t nanoseconds);
