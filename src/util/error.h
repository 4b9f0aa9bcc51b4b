/* Failures and warnings. A failure is described once, where its cause is known. */
#pragma once

#include "util/compiler.h"

#include <sinew.h>

enum { ERROR_TEXT_MAX = 512 };

/* Sets this thread's sinew_last_error(), which may itself be one of the arguments. */
EXPORTED COLD void sinew_private_describe(const char *format, ...) PRINTF_LIKE(1);

/* Prints one line on standard error. */
EXPORTED COLD void sinew_private_warn(const char *format, ...) PRINTF_LIKE(1);

/* sinew_last_error(), kept across calls that may describe other failures. Padded with zeros. */
struct error_text {
    char text[ERROR_TEXT_MAX];
};

COLD struct error_text error_save(void);
COLD void error_restore(const struct error_text *saved);

/* return fail(SINEW_ERR_SYSTEM, "cannot map %zu bytes: %m", bytes); */
#define fail(code, ...) (sinew_private_describe(__VA_ARGS__), (code))
#define fail_memory(what) fail(SINEW_ERR_MEMORY, "out of memory for %s", what)
#define fail_no_output(what)                                                                       \
    fail(SINEW_ERR_ARGUMENT, "the pointer that is to get the %s is NULL", what)
#define warning(...) sinew_private_warn(__VA_ARGS__)
