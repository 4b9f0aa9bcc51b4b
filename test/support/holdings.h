/* What a process holds, for tests of leaks. */
#pragma once

#include <stddef.h>

struct holdings {
    int descriptors;
    int threads;
    int shared_mappings;
    int mappings;
    size_t heap; /* 0 under a sanitizer, which looks for such leaks itself */
};

struct holdings holdings_now(void);

/* Waits a while for threads to end, and allows for what libc keeps in its caches. */
void holdings_expect(struct holdings before);

/* The lines of /proc/self/maps that hold `text`. */
int count_mappings(const char *text);
