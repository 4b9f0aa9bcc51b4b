/* Passes on what many processes write, a whole line at a time. */
#pragma once

#include <stdbool.h>

struct output;

struct output *output_create(int max_sources);

/* Makes a pipe whose contents go to `destination`, and returns the end to write to. */
int output_add_source(struct output *output, int destination);

/* Relays until every writer has closed the source that was added first. */
void output_relay(struct output *output);

/* Relays what is left without waiting for more, and frees `output`. False if any was lost. */
bool output_finish(struct output *output);

/* Frees a forked child's copy. */
void output_abandon(struct output *output);
