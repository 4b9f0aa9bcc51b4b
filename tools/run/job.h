/* The supervisor: the process that starts the ranks, serves them and outlives them. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>

struct job {
    int size;
    char **command;
    bool bind;
    bool keeps_going;
    int grace_seconds;

    int (*outputs)[2]; /* each rank's standard output and error */
    int orders;        /* a pipe of struct order; at its end, sinew-run has been killed */

    /* What sinew-run was given, and has since changed for itself. */
    sigset_t signal_mask;
    struct rlimit file_limit;
};

struct order {
    int signal;
    int ranks_have_it; /* a terminal signals them directly */
};

static inline bool signal_ends_job(int signal)
{
    return signal == SIGINT || signal == SIGTERM;
}

/* Needs all signals blocked. Returns sinew-run's exit status once no process of the job is left. */
int job_run(const struct job *job);
