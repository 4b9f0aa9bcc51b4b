/* Finds the process's MPI, and loads the module that was compiled for it. */
#pragma once

/* NULL if there is no module, which is warned of once, or if it lacks the name. */
void *loader_find_in_module(const char *name);

/* Ends the process if no library has the name. */
void *loader_find_in_mpi(const char *name);
