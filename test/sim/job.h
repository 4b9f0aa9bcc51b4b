/* Runs a whole job of the shipped code in one thread, in simulated time. See docs/simulator.md. */
#pragma once

#include "sim/machine.h"

#include <sinew.h>
#include <stdbool.h>

enum { HOST_RANKS_MAX = 128 };

struct job {
    struct machine machine;
    int size;
    const int *host_of;              /* by rank; each is below `size` */
    const char *settings;            /* NAME=VALUE, separated by spaces */
    const char *first_host_settings; /* NULL, or more for host 0 alone */
    uint64_t seed;
    /* Delays messages, completions and ranks at random, and has providers ask for retries. */
    bool is_disorderly;
    /* Each rank runs this between sinew_init() and sinew_finalize(). */
    void (*body)(sinew_comm *world, void *user);
    void *user;
};

/* A failure, such as a deadlock, goes to testing_fail(). */
void job_run(const struct job *job);

/* ---- For a job's body ------------------------------------------------------------------------ */

/* What a rank has used. The body may reset all but `memory`. */
struct usage {
    uint64_t messages; /* sent to other hosts, */
    uint64_t bytes;    /* with their headers */
    int64_t memory;    /* that the library holds, private and shared */
    int64_t peak_memory;
};

struct usage *job_usage(void);

/* As many as there are ranks, unless they share cores. */
int job_processors(void);

/* This rank's time, in nanoseconds. */
double job_time(void);

/* A barrier that sends nothing and releases all ranks at one instant, which it returns. */
double job_meet(sinew_comm *world);
