#include "util/lock.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Ending a favour costs as much as some hundreds of turns through the mutex. */
enum { STREAK_TO_FAVOUR = 4096 };

static void favour_this_thread(struct lock *lock)
{
    void *thread = __builtin_thread_pointer();
    for (struct lock_seat *seat = lock->seats + 1; seat < lock->seats + LOCK_SEATS; seat++) {
        if (!seat->thread) seat->thread = thread;
        if (seat->thread != thread) continue;
        /* Release: other threads read seat->thread without the mutex. */
        atomic_store_explicit(&lock->favoured, seat, memory_order_release);
        return;
    }
}

void lock_init(struct lock *lock)
{
    *lock = (struct lock){.favoured = lock->seats, .mutex = PTHREAD_MUTEX_INITIALIZER};
    lock->may_favour =
        syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
    if (lock->may_favour) favour_this_thread(lock);
}

void lock_destroy(struct lock *lock)
{
    pthread_mutex_destroy(&lock->mutex);
}

void lock_acquire_mutex(struct lock *lock)
{
    atomic_fetch_add_explicit(&lock->queued, 1, memory_order_relaxed);
    pthread_mutex_lock(&lock->mutex);
    struct lock_seat *seat = atomic_load_explicit(&lock->favoured, memory_order_relaxed);
    if (seat != lock->seats && seat->thread != __builtin_thread_pointer()) {
        atomic_store(&lock->favoured, lock->seats);
        /* After this, the favoured thread has either shown its flag or will see the store. */
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
        while (atomic_load_explicit(&seat->inside, memory_order_acquire)) sched_yield();
    }
    atomic_fetch_sub_explicit(&lock->queued, 1, memory_order_relaxed);
    void *thread = __builtin_thread_pointer();
    lock->streak = lock->last_thread == thread ? lock->streak + 1 : 0;
    lock->last_thread = thread;
    lock->holder = NULL;
}

void lock_release_mutex(struct lock *lock)
{
    if (lock->streak == STREAK_TO_FAVOUR && lock->may_favour) favour_this_thread(lock);
    pthread_mutex_unlock(&lock->mutex);
}
