#include "util/module.h"

#include "util/error.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char library_dir[PATH_MAX];

/* At load time, because the loader's path may be relative and the program may change folder. */
__attribute__((constructor)) static void find_library_dir(void)
{
    Dl_info self;
    if (dladdr(library_dir, &self) && realpath(self.dli_fname, library_dir))
        *strrchr(library_dir, '/') = '\0';
}

static void *open_keeping_handlers(const char *path)
{
    /* Without the lock, one thread could save what another is about to undo. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct sigaction before[NSIG] = {0};
    pthread_mutex_lock(&lock);
    for (int signal = 1; signal < NSIG; signal++) sigaction(signal, NULL, &before[signal]);
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction after;
        if (sigaction(signal, NULL, &after) == 0 && after.sa_handler != before[signal].sa_handler)
            sigaction(signal, &before[signal], NULL);
    }
    pthread_mutex_unlock(&lock);
    return module;
}

int module_load(const struct settings *settings, const char *name, const char *symbol,
                const void **address)
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/libsinew-%s.so",
             *settings->module_dir ? settings->module_dir : library_dir, name);
    if (access(path, F_OK) != 0)
        return fail(SINEW_ERR_UNSUPPORTED,
                    "Sinew was built without its %s module: there is no %.300s", name, path);
    void *module = open_keeping_handlers(path);
    *address = module ? dlsym(module, symbol) : NULL;
    if (*address) return SINEW_OK;
    return fail(SINEW_ERR_UNSUPPORTED, "cannot load the %s module: %s", name, dlerror());
}
