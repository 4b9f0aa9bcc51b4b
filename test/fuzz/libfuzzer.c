/* Joins one target, named by -DTARGET and -DWORDS, to libFuzzer. See scripts/fuzz. */
#include "fuzz/targets.h"

#include <string.h>

#ifndef TARGET
#define TARGET fuzz_pmi
#define WORDS pmi_words
#endif

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t capacity, unsigned seed);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    TARGET(data, bytes);
    return 0;
}

/* Now and then inserts a word of the target's language. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t capacity, unsigned seed)
{
    size_t count = count_words(WORDS);
    const char *word = count && seed % 4 == 0 ? WORDS[seed / 4 % count] : NULL;
    size_t length = word ? strlen(word) : 0, place = seed / 256 % (bytes + 1);
    if (!word || bytes + length > capacity) return LLVMFuzzerMutate(data, bytes, capacity);
    memmove(data + place + length, data + place, bytes - place);
    for (size_t i = 0; i < length; i++) data[place + i] = word[i];
    return bytes + length;
}
