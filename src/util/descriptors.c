#include "util/descriptors.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

/* The kernel's usual ceiling. Only the pages that are touched take memory. */
enum { DESCRIPTORS_MAX = 1 << 20, WORD_BITS = 64 };

/* No lock, since a signal handler may fork. */
static _Atomic uint64_t withheld[DESCRIPTORS_MAX / WORD_BITS];
static atomic_int words_used;

static uint64_t bit_of(int fd)
{
    return UINT64_C(1) << fd % WORD_BITS;
}

static void close_in_child(void)
{
    for (int word = 0; word < words_used; word++)
        for (uint64_t bits = atomic_exchange(&withheld[word], 0); bits; bits &= bits - 1)
            close(word * WORD_BITS + __builtin_ctzll(bits));
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, close_in_child);
}

int descriptor_withhold(int fd)
{
    if (fd < 0 || fd >= DESCRIPTORS_MAX) return fd;
    int word = fd / WORD_BITS;
    for (int used = words_used; used <= word;)
        if (atomic_compare_exchange_weak(&words_used, &used, word + 1)) break;
    withheld[word] |= bit_of(fd);
    return fd;
}

void descriptor_close(int fd)
{
    if (fd < 0) return;
    if (fd < DESCRIPTORS_MAX) withheld[fd / WORD_BITS] &= ~bit_of(fd);
    close(fd);
}
