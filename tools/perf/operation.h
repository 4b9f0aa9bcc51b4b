/* One row describes an operation, for the timing and the validation alike. */
#pragma once

#include "perf/job.h"

#include <string.h>

enum {
    MAX_IN_FLIGHT = 64,
    UNTOUCHED = 0x3e, /* what `recv` holds at first: as a float, an ordinary number */
    GUARD_BYTES = 64, /* follow `recv` */
    TAG_DATA = 1,
    TAG_CONTROL,
};

/* One operation at one size. There is one at a time, so operations keep the rest in statics. */
struct trial {
    const struct operation *operation;
    size_t bytes;
    enum form form;
    enum memory memory;
    enum workload workload;
    int to, from; /* for all but collectives */
    int root;
    bool moves_root; /* on to the next rank, before each timed call */
    unsigned round;  /* varies the data */

    unsigned char *send, *recv;
    size_t send_bytes, recv_bytes;
    size_t moved; /* by one call, for the bandwidth; `bytes` unless `open` says otherwise */
    const size_t *blocks, *recv_blocks; /* bytes by rank, as sinew_streamed_call has them */
    sinew_plan *plan;
    struct {
        sinew_comm *comm;
        unsigned char *send, *recv;
    } twin; /* what the second thread of the threaded form has for itself */
};

enum shape {
    TWO_SIDED, /* `post` goes to `to`, and `receive` takes what comes from `from` */
    ONE_SIDED, /* `post` acts on `to` */
    COLLECTIVE,
};

/* Whatever is NULL is left out. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that reads best */
struct operation {
    const char *name;
    enum shape shape;
    size_t least;      /* size */
    size_t unit;       /* if not 0, sizes are rounded down to multiples of it */
    bool has_one_size; /* which is `unit` */
    bool is_per_rank;  /* the size is that of a block, and a buffer has one for each rank */
    bool is_uneven;    /* and their sizes differ */
    bool takes_workload;
    bool is_reentrant;          /* running it changes no static, so two threads can */
    sinew_collective_kind kind; /* of its streamed form */

    /* `open` calls trial_allocate(). Both are collective. */
    void (*open)(struct trial *trial);
    void (*close)(struct trial *trial);
    int (*post)(struct trial *trial, sinew_request **request);
    int (*receive)(struct trial *trial, sinew_request **request);
    int (*settle)(struct trial *trial); /* finishes what the requests do not cover */
    int (*plan)(struct trial *trial);

    /* For validation. `fill` writes the input, if that is not the rank's pattern in `send`.
     * `collect` copies the result to `recv`, if it is elsewhere, and returns whether it has the
     * right shape. `expect` turns untouched bytes into what `recv` should hold. */
    void (*fill)(struct trial *trial);
    bool (*collect)(struct trial *trial);
    void (*expect)(const struct trial *trial, unsigned char *expected);
};

/* Each ends with a row that has no name. */
extern const struct operation messages[], one_sided_operations[], all_to_alls[], collectives[],
    streams[];

/* In the order of --list. NULL past the end. */
const struct operation *operation_at(size_t index);

bool operation_has_form(const struct operation *operation, enum form form);

/* Between two ranks, it is the metric that decides whether calls block. */
bool operation_is_timed_in(const struct operation *operation, enum form form);

/* Rounds the sizes to those that the operation can have. */
void series_round_sizes(struct series *series);

void trial_open(struct trial *trial);
void trial_close(struct trial *trial);
void trial_allocate(struct trial *trial, size_t send_bytes, size_t recv_bytes);

/* An `open` for buffers of the trial's size. */
void trial_allocate_alike(struct trial *trial);

/* Runs the operation once on every rank, in the trial's form. `meanwhile` may be NULL. */
void trial_run(struct trial *trial, void (*meanwhile)(void));

typedef void trial_step(struct trial *trial);

/* Takes a step `count` times, and in the threaded form a second thread does so meanwhile. */
void trial_repeat(struct trial *trial, trial_step *step, long count);

/* What an operation reads and what it writes on this rank. The output is in `recv`. */
struct iovec trial_input(const struct trial *trial);
size_t trial_output_bytes(const struct trial *trial);

/* A collective's streamed form, between the buffers of its ordinary one. */
void streamed_open(struct trial *trial);
void streamed_run(struct trial *trial, void (*meanwhile)(void));
void streamed_close(struct trial *trial);

/* Writes this round's data of `source`. Blocks with different numbers differ. */
void write_pattern(const struct trial *trial, int source, int block, void *data, size_t bytes);

/* As `expect`: the pattern of the rank `from`, or of the root. */
void expect_roots_pattern(const struct trial *trial, unsigned char *expected);
void expect_senders_pattern(const struct trial *trial, unsigned char *expected);
