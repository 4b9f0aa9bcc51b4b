/* This run of sinew-perf: its options and its ranks. */
#pragma once

#include "common/cli.h"
#include "util/compiler.h"

#include <sinew.h>

enum { EXIT_USAGE = 2, MAX_SIZES = 128, MAX_OPERATIONS = 64 };

enum metric { LATENCY, BANDWIDTH, RATE, OVERLAP, SLEEP_OVERLAP, METRICS };
enum form { BLOCKING, NONBLOCKING, PERSISTENT, STREAMED, FORMS };
enum memory { ORDINARY_MEMORY, SINEW_MEMORY, MEMORIES };

extern const char *const metric_names[METRICS];
extern const char *const form_names[FORMS];
extern const char *const memory_names[MEMORIES];

extern struct options {
    const struct operation *operations[MAX_OPERATIONS];
    size_t operation_count;
    size_t sizes[MAX_SIZES]; /* none: the defaults */
    size_t size_count;
    bool metrics[METRICS];
    enum form form;
    enum memory memory;
    const char *workload;
    const char *matrix; /* a path, or NULL */
    long seed;
    long batch_ms;
    long timeout_seconds;
    bool json;
    bool quiet;
} options;

extern sinew_comm *world;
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

/* For a mistake that all ranks find together. Only rank 0 prints it. */
_Noreturn void job_refuse(const char *format, ...) PRINTF_LIKE(1);

/* The transport that reaches `peer`, and its device, which may be NULL. */
sinew_traffic job_route(int peer);

/* Those that rank 0 uses, as in "shm, rc (mlx5_0)". */
const char *job_transports(void);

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
