/* A mutex that costs no atomic read-modify-write while a single thread uses it.
 *
 * The lock favours one thread, which enters by raising a flag and checking that it is still
 * favoured. Any other thread takes a real mutex, ends the favour, and has the kernel run the memory
 * barrier that the favoured thread left out. A thread that then has the lock to itself for long
 * enough is favoured in turn. */
#pragma once

#include "util/compiler.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { LOCK_SEATS = 8 };

/* Never reassigned, because a thread that has lost the favour may still touch its flag. */
struct lock_seat {
    void *thread;
    atomic_bool inside;
};

struct lock {
    _Atomic(struct lock_seat *) favoured; /* seats[0], which is no thread's, for none */
    struct lock_seat *holder;             /* NULL while held through the mutex */
    atomic_int queued;
    struct lock_seat seats[LOCK_SEATS];
    pthread_mutex_t mutex;
    void *last_thread;
    unsigned streak;
    bool may_favour;
};

void lock_init(struct lock *lock);
void lock_destroy(struct lock *lock);
void lock_acquire_mutex(struct lock *lock);
void lock_release_mutex(struct lock *lock);

static inline void lock_acquire(struct lock *lock)
{
    struct lock_seat *seat = atomic_load_explicit(&lock->favoured, memory_order_acquire);
    if (likely(seat->thread == __builtin_thread_pointer())) {
        atomic_store_explicit(&seat->inside, true, memory_order_relaxed);
        /* Binds the compiler only: a rival's membarrier() orders the store before the load. */
        atomic_signal_fence(memory_order_seq_cst);
        if (likely(atomic_load_explicit(&lock->favoured, memory_order_acquire) == seat)) {
            lock->holder = seat;
            return;
        }
        atomic_store_explicit(&seat->inside, false, memory_order_release);
    }
    lock_acquire_mutex(lock);
}

static inline void lock_release(struct lock *lock)
{
    if (likely(lock->holder))
        atomic_store_explicit(&lock->holder->inside, false, memory_order_release);
    else
        lock_release_mutex(lock);
}

/* A hint, for a thread that would rather come back later than spin for the favoured one. */
static inline bool lock_is_in_favoured_use(struct lock *lock)
{
    return atomic_load_explicit(&atomic_load(&lock->favoured)->inside, memory_order_relaxed);
}

/* A hint, for holders that would take the lock again at once. */
static inline bool lock_is_wanted(struct lock *lock)
{
    return atomic_load_explicit(&lock->queued, memory_order_relaxed) > 0;
}
