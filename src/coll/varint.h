/* Numbers on the wire in as few bytes as they need: seven bits each, the lowest first. */
#pragma once

#include "util/compiler.h"

#include <stdbool.h>

enum { VARINT_MAX = 10 };

/* What is left to read of some bytes from a peer. */
struct cursor {
    const char *at;
    const char *end;
};

static inline struct cursor cursor_of(const void *data, size_t bytes)
{
    return bytes ? (struct cursor){data, (const char *)data + bytes} : (struct cursor){0};
}

static inline size_t varint_bytes(uint64_t value)
{
    return (70 - __builtin_clzll(value | 1)) / 7;
}

/* Returns where it ends. */
static inline char *varint_write(char *to, uint64_t value)
{
    for (; value >= 128; value >>= 7) *to++ = (char)(value | 128);
    *to++ = (char)value;
    return to;
}

static inline bool varint_read(struct cursor *cursor, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && cursor->at != cursor->end; shift += 7) {
        unsigned char byte = *cursor->at++;
        *value |= (uint64_t)(byte & 127) << shift;
        if (likely(byte < 128)) return true;
    }
    return false;
}

/* Steps over `bytes`, and sets `*data` to where they are. */
static inline bool cursor_take(struct cursor *cursor, size_t bytes, const char **data)
{
    if (unlikely(bytes > (size_t)(cursor->end - cursor->at))) return false;
    *data = cursor->at;
    if (bytes) cursor->at += bytes;
    return true;
}
