sinew-info(1) "Sinew" "Sinew Manual"

# NAME

sinew-info - list Sinew's transports, devices and settings

# SYNOPSIS

@synopsis tools/info.c

# DESCRIPTION

Lists each transport and device of this machine, with the reason for any that is
unusable. It reads the same *SINEW\_* variables as a program does, so run it
where the job runs and with the job's environment.

# OPTIONS

@options tools/info.c

# EXIT STATUS

0, or 1 for a bad setting, or 2 for bad arguments.

# SEE ALSO

*sinew-perf*(1), *sinew*(3), and _transports.md_ in Sinew's documentation.
