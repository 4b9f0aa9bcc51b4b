/* What every suite needs: checks, deadlines and reproducible data. */
#pragma once

#include "util/clock.h"
#include "util/compiler.h"

#include <check.h>
#include <stdbool.h>

/* Check's own assertions make a system call even when they hold, which is too slow for loops. */
#define EXPECT_THAT(condition, ...)                                                                \
    (likely(condition) ? (void)0 : testing_fail(__FILE__, __LINE__, __VA_ARGS__))
#define EXPECT(condition) EXPECT_THAT(condition, "expected %s", #condition)
#define EXPECT_EQUAL(got, wanted)                                                                  \
    testing_expect_equal(__FILE__, __LINE__, #got, (int64_t)(got), (int64_t)(wanted))
#define EXPECT_OK(call) EXPECT_EQUAL(call, 0)
#define EXPECT_PATTERN(data, bytes, seed)                                                          \
    testing_expect_pattern(__FILE__, __LINE__, data, bytes, seed)

/* Ends the test, from any thread. */
_Noreturn void testing_fail(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
void testing_expect_equal(const char *file, int line, const char *what, int64_t got,
                          int64_t wanted);
void testing_expect_pattern(const char *file, int line, const void *data, size_t bytes,
                            uint64_t seed);

/* Takes the place of Check, in a process that Check did not start. Must not return. */
extern void (*testing_report)(const char *file, int line, const char *text);

/* Scales with CK_TIMEOUT_MULTIPLIER. */
int64_t testing_patience(int64_t nanoseconds);

/* Runs and frees the runner, and gives the program's exit status. A case that is named and
 * does not exist is a failure. */
int testing_run(SRunner *runner);

/* Zeroed memory, for free(). */
void *allocate(size_t bytes);

/* Bytes that differ with the seed and the position. A shorter pattern begins a longer one. */
void pattern_fill(void *data, size_t bytes, uint64_t seed);
void *pattern_new(size_t bytes, uint64_t seed);

/* Gives a number below `limit`, and advances `state`, which may start with any value. */
uint64_t random_below(uint64_t *state, uint64_t limit);

int open_descriptors(void);

/* Runs a command in sh, and gives its exit status. */
int shell(const char *format, ...) PRINTF_LIKE(1);

/* Whether the build has tcp, and whether a transport is one that tests keep to the loopback. */
bool network_is_built(void);
bool runs_over_ip(const char *transport);
