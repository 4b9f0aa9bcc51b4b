/* What the use of memory costs: copies, cache lines that move between cores, and space. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void memory_begin_job(void);
void memory_end_job(void);

/* Zeroed address space whose cache lines are followed from rank to rank. */
char *shared_reserve(size_t bytes);
void shared_discard(void *data, size_t bytes);

/* Adds to what the running rank holds. */
void memory_count(int64_t bytes);

/* ---- What hooks.h puts in place of the library's own calls ----------------------------------- */

void *sim_copy(void *to, const void *from, size_t bytes);

/* Come just before an atomic access to `word`, and return it. */
void *sim_load(const volatile void *word);
void *sim_store(volatile void *word);

/* Counts and returns the result of an allocation. */
void *sim_allocated(void *memory);
void *sim_reallocate(void *memory, size_t count, size_t bytes_each);
void sim_free(void *memory);
int sim_unmap(void *data, size_t bytes);
