/* What the tools have in common. */
#pragma once

#include "common/status.h"
#include "util/compiler.h"
#include "util/text.h"

#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static inline void *must_allocate(void *memory)
{
    if (!memory) errx(EXIT_FAILURE, "out of memory");
    return memory;
}

/* Zeroed, and never NULL. */
static inline void *allocate(size_t count, size_t size)
{
    return must_allocate(calloc(count + !count, size));
}

/* For the caller to free. */
static inline PRINTF_LIKE(1) char *format_text(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return must_allocate(length < 0 ? NULL : text);
}

static inline bool read_whole_number(const char *text, long least, long most, long *number)
{
    char *end = NULL;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < least || value > most) return false;
    *number = value;
    return true;
}

/* Reads `optarg`, or exits with `status`. */
static inline long option_number(int status, const char *option, long least, long most)
{
    long number = 0;
    if (read_whole_number(optarg, least, most, &number)) return number;
    if (most == INT_MAX)
        errx(status, "%s takes a whole number from %ld up, not \"%s\"", option, least, optarg);
    errx(status, "%s takes %ld to %ld, not \"%s\"", option, least, most, optarg);
}

/* Exits with `status` if any of it was lost. */
static inline void finish_output(int status)
{
    if (fflush(stdout) != 0 || ferror(stdout)) errx(status, "cannot write the output");
}
