/* Adds variables to the environment for a while, though other threads may be reading it.
 *
 * setenv() and unsetenv() free and shift the array under those readers. So this points `environ` at
 * a longer copy, and back again, and frees nothing that a reader could hold. */
#pragma once

/* In this order. Other threads that begin wait for the end. */
void overlay_begin(void);
void overlay_add(const char *name, const char *value); /* unless the name is set */
void overlay_show(void);
void overlay_end(void);
