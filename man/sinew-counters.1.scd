sinew-counters(1) "Sinew" "Sinew Manual"

# NAME

sinew-counters - show what a job did to the network

# SYNOPSIS

@synopsis tools/counters/options.c

# DESCRIPTION

Runs _COMMAND_, which need not use Sinew, and then prints the least, mean and
greatest change of each counter across all the job's NICs. It reads CXI,
InfiniBand, RoCE, EFA and Ethernet counters, and leaves out those that did not
change. They belong to the NIC, so they include other jobs' traffic.

The first task of each host collects, and the others just become the command.
The command keeps its input, output and signals, and a failure to collect never
fails the job.

# OPTIONS

A variable in parentheses does the same as its option.

@options tools/counters/options.c

# EXIT STATUS

The command's; or 125 for bad options, 126 if it cannot be run, and 127 if it is
not found.

# EXAMPLES

	srun -N 4 sinew-counters -e baseline ./program

# SEE ALSO

*sinew-perf*(1), and _tools.md_ in Sinew's documentation.
