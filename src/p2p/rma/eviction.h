/* Takes a window's memory back from the neighbours that map it, when they have not all freed the
 * window. Their threads use it with no lock, so each has a mapping of its own for that window, and
 * puts other pages in its place. All of this needs the lock. */
#pragma once

#include "p2p/rma/window.h"

void evictions_open(struct context *context);

/* Before window_destroy(). Afterwards no other process touches the caller's memory. It waits for a
 * turn of progress on each living neighbour. */
void window_evict_neighbours(sinew_window *window);

/* Stops the loads and stores of all windows to a peer that is lost. */
void windows_vacate(const struct peer *peer);
