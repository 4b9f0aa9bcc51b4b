/* Lets a process that stands between a launcher and a command go unnoticed. All signals are blocked
 * meanwhile. */
#pragma once

#include <stdbool.h>

/* A signal to the whole process group reaches the command by itself, and must not come twice. Only
 * a second process in the group can tell, by having got it too: this is that process's loop. */
void witness_signals(int line);

/* Asks the witness at the other end of `line`. */
bool signal_was_for_the_group(int line, int signal);

/* Has the signal do to this process what it did to the command. */
void suffer_signal(int signal);
