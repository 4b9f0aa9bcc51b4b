/* Each target takes any bytes, and aborts if what it feeds them to breaks a promise. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

void fuzz_bundles(const uint8_t *data, size_t bytes);
void fuzz_frames(const uint8_t *data, size_t bytes);
void fuzz_lifeline(const uint8_t *data, size_t bytes);
void fuzz_pmi(const uint8_t *data, size_t bytes);
void fuzz_settings(const uint8_t *data, size_t bytes);
void fuzz_wire(const uint8_t *data, size_t bytes);

/* Pieces of valid input, each list ending with NULL. */
extern const char *const bundles_words[];
extern const char *const frames_words[];
extern const char *const lifeline_words[];
extern const char *const pmi_words[];
extern const char *const settings_words[];
extern const char *const wire_words[];

static inline size_t count_words(const char *const *words)
{
    size_t count = 0;
    while (words[count]) count++;
    return count;
}

#define PROMISE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (printf("%s:%d: broken: %s\n", __FILE__, __LINE__, #condition), fflush(stdout), \
                    abort()))
