sinew(3) "Sinew" "Sinew Manual"

# NAME

sinew - move data between the processes of a job

# SYNOPSIS

*#include <sinew.h>*

cc program.c $(pkg-config --cflags --libs sinew)

# DESCRIPTION

Sinew gives a program messages, collectives, one-sided operations and streams,
over shared memory, verbs and libfabric. Each process calls *sinew_init*(), which
joins the job that the launcher started, and ends with *sinew_finalize*().

@conventions include/sinew.h

# FUNCTIONS

_sinew.h_ gives the contract of each beside its declaration.

@calls include/sinew.h

# ENVIRONMENT

These are the settings, with their defaults. *sinew_config_set*() overrides them,
and takes their names in lower case and without the prefix. Sizes may end in K,
M or G.

@settings src/util/settings.def

# SEE ALSO

*sinew-run*(1), *sinew-info*(1), *sinew-perf*(1), *sinew-counters*(1), and
_tutorial.md_ and _api.md_ in Sinew's documentation.
