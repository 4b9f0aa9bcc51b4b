/* Reads a target's input as a series of choices. Past its end, all are 0. */
#pragma once

#include "util/compiler.h"

#include <string.h>

struct script {
    const uint8_t *data;
    size_t left;
};

/* Each target has its own. */
static struct script script;

static inline unsigned take_byte(void)
{
    if (!script.left) return 0;
    script.left--;
    return *script.data++;
}

#define TAKE_ONE_OF(array) ((array)[take_byte() % COUNT_OF(array)])

/* Mostly small, as handles and lengths are, and otherwise near a power of two. */
static inline uint64_t take_word(void)
{
    unsigned first = take_byte();
    if (first < 160) return first % 4;
    if (first < 208) return take_byte();
    return (first % 2 ? UINT64_C(1) << take_byte() % 64 : 0) + first % 6 / 2 - 1;
}

/* Overwrites one word, of any width, near the start. */
static inline void alter(void *data, size_t bytes)
{
    size_t width = (size_t)1 << take_byte() % 4;
    uint64_t word = take_word();
    size_t places = bytes / width;
    if (places) memcpy((char *)data + take_byte() % places * width, &word, width);
}
