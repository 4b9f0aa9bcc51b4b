/* What the tools' command lines have in common. */
#pragma once

#include "util/text.h"

#include <err.h>
#include <getopt.h>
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

static inline bool read_whole_number(const char *text, long least, long most, long *number)
{
    char *end = NULL;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < least || value > most) return false;
    *number = value;
    return true;
}
