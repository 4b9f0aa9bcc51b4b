sinew-run(1) "Sinew" "Sinew Manual"

# NAME

sinew-run - start the ranks of a Sinew job on this host

# SYNOPSIS

@synopsis tools/run/main.c

# DESCRIPTION

Starts _RANKS_ copies of _PROGRAM_, which find each other in *sinew_init*().
Each has its number in *PMI_RANK* and the total in *PMI_SIZE*. For several
hosts, use *srun*(1), *mpirun*(1) or *mpiexec.hydra*(1) instead.

Rank 0 reads standard input. Output is passed on in whole lines, and signals go
to every rank. When a rank fails, it is named and the others are stopped. No
process outlasts the job.

# OPTIONS

@options tools/run/main.c

# EXIT STATUS

@notes tools/run/main.c

# EXAMPLES

	sinew-run -n 4 ./program

	taskset -c 0-7 sinew-run -n 8 ./program

# SEE ALSO

*sinew-info*(1), *sinew*(3), and _launching.md_ in Sinew's documentation.
