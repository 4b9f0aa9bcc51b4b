/* Failures and warnings. A failure is described once, where its cause is known. */
#pragma once

#include "util/compiler.h"

#include <sinew.h>

enum { ERROR_TEXT_MAX = 512 };

/* Sets this thread's sinew_last_error(), which may itself be one of the arguments. */
EXPORTED COLD void sinew_private_describe(const char *format, ...) PRINTF_LIKE(1);

/* Prints one line on standard error. */
EXPORTED COLD void sinew_private_warn(const char *format, ...) PRINTF_LIKE(1);

/* return fail(SINEW_ERR_SYSTEM, "cannot map %zu bytes: %m", bytes); */
#define fail(code, ...) (sinew_private_describe(__VA_ARGS__), (code))
#define fail_memory(what) fail(SINEW_ERR_MEMORY, "out of memory for %s", what)
#define warning(...) sinew_private_warn(__VA_ARGS__)
