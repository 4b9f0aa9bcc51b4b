/* The library's own threads. */
#pragma once

#include "util/error.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

/* The thread blocks every signal, so that the program's go to the program's threads. */
static inline int thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                               void *subject)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, subject);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) pthread_setname_np(*thread, name);
    errno = error;
    return error ? fail(SINEW_ERR_SYSTEM, "cannot start a thread: %m (see ulimit -u)") : SINEW_OK;
}
