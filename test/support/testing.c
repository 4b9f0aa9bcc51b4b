#include "support/testing.h"

#include <dirent.h>
#include <inttypes.h>
#include <sinew.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

static void report_to_check(const char *file, int line, const char *text)
{
    _ck_assert_failed(file, line, text, NULL);
}

void (*testing_report)(const char *file, int line, const char *text) = report_to_check;

void testing_fail(const char *file, int line, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    testing_report(file, line, text);
    abort();
}

void testing_expect_equal(const char *file, int line, const char *what, int64_t got, int64_t wanted)
{
    if (got == wanted) return;
    testing_fail(file, line, "%s is %" PRId64 ", not %" PRId64 "%s%s", what, got, wanted,
                 got < 0 ? ": " : "", got < 0 ? sinew_last_error() : "");
}

int64_t testing_patience(int64_t nanoseconds)
{
    const char *multiplier = getenv("CK_TIMEOUT_MULTIPLIER");
    return multiplier ? (int64_t)((double)nanoseconds * strtod(multiplier, NULL)) : nanoseconds;
}

int testing_run(SRunner *runner)
{
    srunner_run_all(runner, CK_ENV);
    bool failed = srunner_ntests_failed(runner) > 0;
    if (!srunner_ntests_run(runner) && (getenv("CK_RUN_CASE") || getenv("CK_RUN_SUITE"))) {
        printf("CK_RUN_CASE or CK_RUN_SUITE leaves nothing to run\n");
        failed = true;
    }
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, max_size(bytes, 1));
    EXPECT_THAT(memory, "out of memory for %zu bytes", bytes);
    return memory;
}

static uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 31) * GOLDEN_RATIO;
    value = (value ^ value >> 29) * GOLDEN_RATIO;
    return value ^ value >> 32;
}

uint64_t random_below(uint64_t *state, uint64_t limit)
{
    return scramble(*state += GOLDEN_RATIO) % limit;
}

void pattern_fill(void *data, size_t bytes, uint64_t seed)
{
    uint64_t word = scramble(seed + GOLDEN_RATIO);
    size_t at = 0;
    for (; bytes - at >= sizeof word; at += sizeof word, word += GOLDEN_RATIO)
        memcpy((char *)data + at, &word, sizeof word);
    if (at < bytes) memcpy((char *)data + at, &word, bytes - at);
}

void *pattern_new(size_t bytes, uint64_t seed)
{
    void *data = allocate(bytes);
    pattern_fill(data, bytes, seed);
    return data;
}

void testing_expect_pattern(const char *file, int line, const void *data, size_t bytes,
                            uint64_t seed)
{
    const char *got = data;
    uint64_t word = scramble(seed + GOLDEN_RATIO);
    size_t at = 0;
    for (; bytes - at >= sizeof word; at += sizeof word, word += GOLDEN_RATIO)
        if (memcmp(got + at, &word, sizeof word) != 0) break;
    if (at < bytes && memcmp(got + at, &word, min_size(bytes - at, sizeof word)) != 0)
        testing_fail(file, line, "%zu bytes with seed %" PRIu64 " are wrong near byte %zu", bytes,
                     seed, at);
}

int open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    EXPECT(folder);
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

int shell(const char *format, ...)
{
    char *command = NULL;
    va_list arguments;
    va_start(arguments, format);
    EXPECT(vasprintf(&command, format, arguments) >= 0);
    va_end(arguments);
    int status = system(command);
    free(command);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

bool network_is_built(void)
{
    return shell("test -e \"${BUILD_DIR:-.}/.libs/libsinew-ofi.so\"") == 0;
}

bool runs_over_ip(const char *transport)
{
    return strcmp(transport, "tcp") == 0 || strncmp(transport, "ofi:", strlen("ofi:")) == 0;
}
