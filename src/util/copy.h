/* Copies of users' data. */
#pragma once

#include "util/compiler.h"

#include <string.h>

static ALWAYS_INLINE void copy_both_ends(char *to, const char *from, size_t bytes, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + bytes - width, from + bytes - width, width);
}

/* As memcpy, but with no call for a few bytes, and either pointer may be NULL for none. */
static ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t bytes)
{
    if (bytes > 64)
        memcpy(to, from, bytes);
    else if (bytes > 32)
        copy_both_ends(to, from, bytes, 32);
    else if (bytes > 16)
        copy_both_ends(to, from, bytes, 16);
    else if (bytes >= 8)
        copy_both_ends(to, from, bytes, 8);
    else if (bytes >= 4)
        copy_both_ends(to, from, bytes, 4);
    else if (bytes >= 2)
        copy_both_ends(to, from, bytes, 2);
    else if (bytes == 1)
        memcpy(to, from, 1);
}
