/* What is due to happen, in the order of simulated time and then of scheduling. */
#pragma once

#include <stdbool.h>

typedef void event_handler(void *subject);

void event_at(double time, event_handler *handler, void *subject);

/* The time up to which everything has happened. */
double events_now(void);

/* Moves that time on, unless an event is due earlier. */
bool events_skip_to(double time);

/* Starts at time 0, and returns when nothing is due any more. */
void events_run(void);
