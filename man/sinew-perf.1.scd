sinew-perf(1) "Sinew" "Sinew Manual"

# NAME

sinew-perf - time, validate and tune Sinew

# SYNOPSIS

@synopsis tools/perf/options.c

# DESCRIPTION

Times each _OPERATION_ over a sweep of sizes: by default *send* and *alltoallv*,
and with *all* every one. _LAUNCHER_ is whatever starts your jobs, such as
*sinew-run*(1) or *srun*(1).

A figure is the median of five batches, each timed by its slowest rank.
Operations between two ranks pair the first half of the job with the second.
The result of every case is checked.

After an operation's name, */* gives it a form, a kind of memory, a workload or
*one-root*, and *=* gives it sizes, in place of the options'. With *one-root*,
*--touch* does not move the root.

# OPTIONS

@options tools/perf/options.c

# EXIT STATUS

0, or 1 for a failure or wrong data, or 2 for bad arguments.

# EXAMPLES

	sinew-run -n 2 sinew-perf -s 8:64K send put allreduce

	sinew-run -n 4 sinew-perf alltoallv/persistent/sparse=4K,1M

	srun --mpi=pmix -N 2 -n 4 sinew-perf --validate

# SEE ALSO

*sinew-counters*(1), *sinew*(3), and _tools.md_ and _tuning.md_ in Sinew's
documentation.
