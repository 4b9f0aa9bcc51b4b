/* A simulated job that runs one kind of collective, checks every byte and reports what they cost.
 */
#pragma once

#include "sim/job.h"

/* How large the blocks are, where `bytes` is the largest. */
enum load {
    LOAD_CONSTANT,
    LOAD_UNIFORM, /* any size up to it, with equal chance */
    LOAD_SKEWED,  /* mostly tiny: it times the eighth power of a number below 1 */
    LOAD_SPARSE,  /* as uniform for about three ranks, and empty for the rest */
    LOAD_HOTSPOT, /* as uniform for one rank, and a 64th of that for the rest */
    LOAD_COUNT,
};

enum call {
    CALL_ALLTOALLV,
    CALL_IN_PLACE,
    CALL_EXCHANGE,
    CALL_EXCHANGE_SPARSE,
    CALL_BARRIER, /* from here on, see collectives.h */
    CALL_BCAST,
    CALL_ALLGATHER,
    CALL_ALLREDUCE,
    CALL_REDUCE,
    CALL_REDUCE_SCATTER,
    CALL_SCAN,
    CALL_COUNT,
};

/* What follows an exchange. */
enum reply { REPLY_NONE, REPLY_REPLACE, REPLY_SUM, REPLY_COUNT };

struct trial {
    struct job job; /* without `host_of`, `body` and `user` */
    int per_host;
    bool has_unequal_hosts; /* of 1 to `per_host` ranks */
    bool is_shuffled;
    enum call call;
    enum reply reply;
    enum load load;
    size_t bytes;
    int warm_ups; /* rounds that are not timed, in which peers connect and credits settle */
    int rounds;   /* each with other sizes and data, back to back */
};

struct outcome {
    double time;         /* in nanoseconds. These are for one round; */
    double messages;     /* from a rank to other hosts, on average, */
    double bytes;        /* and their size in all */
    int64_t memory;      /* the most that the library ever held on one rank, */
    int64_t idle_memory; /* and the most that it held before the first round */
};

/* `algorithm` is a value of the setting alltoallv. */
struct outcome trial_measure(const struct trial *trial, const char *algorithm);
