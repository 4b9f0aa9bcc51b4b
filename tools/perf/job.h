/* This run of sinew-perf: its options and its ranks. */
#pragma once

#include "common/cli.h"
#include "util/compiler.h"

#include <sinew.h>

enum { MAX_SIZES = 128 };

enum metric { LATENCY, BANDWIDTH, RATE, OVERLAP, SLEEP_OVERLAP, FOOTPRINT, METRICS };
enum form { BLOCKING, NONBLOCKING, PERSISTENT, STREAMED, THREADED, FORMS };
enum memory { ORDINARY_MEMORY, SINEW_MEMORY, MEMORIES };
enum workload { EQUAL, UNIFORM, NORMAL, POWER_LAW, SPARSE, HOT_SPOT, WORKLOADS };

extern const char *const metric_names[METRICS];
extern const char *const form_names[FORMS];
extern const char *const memory_names[MEMORIES];
extern const char *const workload_names[WORKLOADS];

/* An operation at several sizes. */
struct series {
    const struct operation *operation;
    size_t sizes[MAX_SIZES]; /* none: the defaults */
    size_t size_count;
    enum form form;
    enum memory memory;
    enum workload workload;
    bool has_one_root;
};

extern struct options {
    enum mode { TIMING, VALIDATION, TUNING } mode;
    struct series *series;
    size_t series_count;
    bool metrics[METRICS];
    const char *tuned_file; /* or NULL */
    const char *matrix;     /* a path, or NULL */
    long seed;
    long offset; /* of the buffers from the start of a page */
    long batch_ms;
    long timeout_seconds;
    bool touch;
    bool json;
    bool quiet;
} options;

extern _Thread_local sinew_comm *world; /* a second thread has a copy of its own */
extern int rank, ranks;
extern int host_count;
extern int *host_of; /* by rank: the lowest rank that shares memory with it */

/* False if sinew_init() fails. */
bool job_join(void);
void job_leave(void);

/* Says what this rank is doing, for the message if it fails, and starts the timeout again. */
void job_describe(const char *format, ...) PRINTF_LIKE(1);

_Noreturn COLD void job_fail(void);

static inline void check(int result)
{
    if (unlikely(result != SINEW_OK)) job_fail();
}

/* For a fault that all ranks find together. Only rank 0 prints it. */
_Noreturn void job_quit(int status, const char *format, ...) PRINTF_LIKE(2);

#define job_refuse(...) job_quit(EXIT_USAGE, __VA_ARGS__)

/* The transport that reaches `peer`, and its device, which may be NULL. */
sinew_traffic job_route(int peer);

/* Those that rank 0 uses, as in "shm, rc (mlx5_0)". */
const char *job_transports(void);

/* As in "4 ranks on 2 hosts". */
const char *job_shape(void);

double largest_of_ranks(double value);
double median(double *values, size_t count);

/* Tells of a long run on standard error. */
void job_show_progress(size_t done, size_t total);

/* Scrambles the bits, for data and sizes that look random and that any rank can compute. */
static inline uint64_t scramble(uint64_t value)
{
    for (int i = 0; i < 2; i++) value = (value ^ value >> 31) * 0x9e3779b97f4a7c15 + 1;
    return value ^ value >> 32;
}
