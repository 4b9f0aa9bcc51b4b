/* A fingerprint of a series of numbers. Not for secrets. */
#pragma once

#include <stdint.h>

static inline uint64_t hash_add(uint64_t hash, uint64_t value)
{
    hash = (hash + value + 1) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93U;
    return hash ^ hash >> 29;
}

static inline uint64_t hash_add_text(uint64_t hash, const char *text)
{
    do hash = hash_add(hash, (unsigned char)*text);
    while (*text++);
    return hash;
}
