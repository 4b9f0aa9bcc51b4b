/* What the tools have in common. */
#pragma once

#include "util/compiler.h"
#include "util/text.h"

#include <err.h>
#include <getopt.h>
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
