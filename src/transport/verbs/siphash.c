#include "transport/verbs/siphash.h"

#include <endian.h>
#include <string.h>

static inline uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void mix(uint64_t state[4], int rounds)
{
    while (rounds--) {
        state[0] += state[1];
        state[2] += state[3];
        state[1] = rotate(state[1], 13) ^ state[0];
        state[3] = rotate(state[3], 16) ^ state[2];
        state[0] = rotate(state[0], 32) + state[3];
        state[2] += state[1];
        state[1] = rotate(state[1], 17) ^ state[2];
        state[3] = rotate(state[3], 21) ^ state[0];
        state[2] = rotate(state[2], 32);
    }
}

static inline uint64_t read_word(const char *data, size_t bytes)
{
    uint64_t word = 0;
    memcpy(&word, data, bytes);
    return le64toh(word);
}

static inline void absorb(uint64_t state[4], uint64_t word)
{
    state[3] ^= word;
    mix(state, 2);
    state[0] ^= word;
}

uint64_t siphash(const uint64_t key[2], const void *data, size_t bytes)
{
    uint64_t state[] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
                        key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
    const char *at = data;
    for (size_t words = bytes / 8; words; words--, at += 8) absorb(state, read_word(at, 8));
    absorb(state, read_word(at, bytes % 8) | (uint64_t)bytes << 56);
    state[2] ^= 0xff;
    mix(state, 4);
    return state[0] ^ state[1] ^ state[2] ^ state[3];
}
