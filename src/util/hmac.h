/* HMAC-SHA-256 (RFC 2104, FIPS 180-4), for proving a secret without sending it. libsinew links no
 * library that has it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct hmac {
    unsigned char bytes[32];
};

struct hmac hmac_of(const void *key, size_t key_bytes, const void *data, size_t bytes);

/* Takes the same time wherever they differ. */
bool hmac_equal(const struct hmac *a, const struct hmac *b);
