#include "util/hmac.h"

#include <endian.h>
#include <stdint.h>
#include <string.h>

enum { BLOCK = 64, ROUNDS = 64, WORDS = 8 };

struct sha256 {
    uint32_t words[WORDS];
    uint32_t constants[ROUNDS];
    unsigned char block[BLOCK];
    uint64_t bytes;
};

/* The first 32 bits after the point of a square or cube root, which is how the standard defines its
 * constants. */
static uint32_t root_fraction(unsigned number, int degree)
{
    uint64_t root = 0;
    for (uint64_t bit = UINT64_C(1) << 35; bit; bit >>= 1) {
        unsigned __int128 power = 1;
        for (int i = 0; i < degree; i++) power *= root | bit;
        if (power <= (unsigned __int128)number << 32 * degree) root |= bit;
    }
    return (uint32_t)root;
}

static unsigned prime_after(unsigned number)
{
    for (;;) {
        unsigned divisor = 2;
        for (number++; number % divisor;) divisor++;
        if (divisor == number) return number;
    }
}

static struct sha256 sha256_start(void)
{
    struct sha256 state = {0};
    for (unsigned i = 0, prime = 2; i < ROUNDS; i++, prime = prime_after(prime)) {
        if (i < WORDS) state.words[i] = root_fraction(prime, 2);
        state.constants[i] = root_fraction(prime, 3);
    }
    return state;
}

static uint32_t rotate(uint32_t word, int bits)
{
    return word >> bits | word << (32 - bits);
}

static void compress(struct sha256 *state)
{
    uint32_t w[ROUNDS];
    memcpy(w, state->block, BLOCK);
    for (int t = 0; t < 16; t++) w[t] = be32toh(w[t]);
    for (int t = 16; t < ROUNDS; t++)
        w[t] = w[t - 16] + (rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ w[t - 15] >> 3) +
               w[t - 7] + (rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ w[t - 2] >> 10);

    uint32_t v[WORDS];
    memcpy(v, state->words, sizeof v);
    for (int t = 0; t < ROUNDS; t++) {
        uint32_t first = v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) +
                         ((v[4] & v[5]) ^ (~v[4] & v[6])) + state->constants[t] + w[t];
        uint32_t second = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) +
                          ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));
        memmove(v + 1, v, sizeof v - sizeof *v);
        v[4] += first;
        v[0] = first + second;
    }
    for (int i = 0; i < WORDS; i++) state->words[i] += v[i];
}

static void absorb(struct sha256 *state, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        state->block[state->bytes++ % BLOCK] = ((const unsigned char *)data)[i];
        if (state->bytes % BLOCK == 0) compress(state);
    }
}

/* Hashes what `state` has absorbed, followed by `data`. */
static struct hmac digest(struct sha256 state, const void *data, size_t bytes)
{
    absorb(&state, data, bytes);
    uint64_t bits = htobe64(state.bytes * 8);
    absorb(&state, "\x80", 1);
    while (state.bytes % BLOCK != BLOCK - sizeof bits) absorb(&state, "", 1);
    absorb(&state, &bits, sizeof bits);

    struct hmac result;
    for (int i = 0; i < WORDS; i++) state.words[i] = htobe32(state.words[i]);
    memcpy(result.bytes, state.words, sizeof result.bytes);
    return result;
}

static struct sha256 keyed(struct sha256 state, const unsigned char key[BLOCK], unsigned char pad)
{
    for (int i = 0; i < BLOCK; i++) absorb(&state, &(unsigned char){key[i] ^ pad}, 1);
    return state;
}

struct hmac hmac_of(const void *key, size_t key_bytes, const void *data, size_t bytes)
{
    const struct sha256 start = sha256_start();
    unsigned char block[BLOCK] = {0};
    if (key_bytes > BLOCK) {
        struct hmac shortened = digest(start, key, key_bytes);
        memcpy(block, &shortened, sizeof shortened);
    } else {
        memcpy(block, key, key_bytes);
    }
    struct hmac inner = digest(keyed(start, block, 0x36), data, bytes);
    return digest(keyed(start, block, 0x5c), &inner, sizeof inner);
}

bool hmac_equal(const struct hmac *a, const struct hmac *b)
{
    volatile unsigned char difference = 0;
    for (size_t i = 0; i < sizeof a->bytes; i++) difference |= a->bytes[i] ^ b->bytes[i];
    return difference == 0;
}
