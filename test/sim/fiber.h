/* Functions that run on stacks of their own, one at a time, and pause where they choose. */
#pragma once

struct fiber;

struct fiber *fiber_create(void (*body)(void));
void fiber_destroy(struct fiber *fiber);

/* From outside any fiber. Returns when the fiber pauses or its body ends. */
void fiber_resume(struct fiber *fiber);
void fiber_pause(void);
