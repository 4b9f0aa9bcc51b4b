#include "transport/ofi/overlay.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ADDED_MAX = 16, ENTRY_BYTES = 128 };

/* Used again until the program changes its environment. */
struct copy {
    struct copy *older;
    size_t kept;
    size_t added;
    char *entries[]; /* and then NULL */
};

static struct {
    pthread_mutex_t lock;
    const char *names[ADDED_MAX];
    char entries[ADDED_MAX][ENTRY_BYTES]; /* the last byte of each stays 0 */
    size_t count;
    char **original;
    struct copy *copy;
    bool is_shown;
} overlay = {.lock = PTHREAD_MUTEX_INITIALIZER};

void overlay_begin(void)
{
    pthread_mutex_lock(&overlay.lock);
    overlay.count = 0;
}

void overlay_add(const char *name, const char *value)
{
    if (getenv(name)) return;
    char entry[ENTRY_BYTES] = "";
    snprintf(entry, sizeof entry, "%s=%s", name, value);
    for (size_t i = 0; i < sizeof entry; i++)
        __atomic_store_n(&overlay.entries[overlay.count][i], entry[i], __ATOMIC_RELAXED);
    overlay.names[overlay.count++] = name;
}

/* Whether the copy holds just these `kept` entries, and the added ones. */
static bool is_current(char *const *entries, size_t kept)
{
    const struct copy *copy = overlay.copy;
    if (!copy || copy->kept != kept || copy->added != overlay.count) return false;
    for (size_t i = 0; i < kept + copy->added; i++)
        if (copy->entries[i] != (i < kept ? entries[i] : overlay.entries[i - kept])) return false;
    return true;
}

static bool make_copy(size_t kept)
{
    struct copy *copy = calloc(1, sizeof *copy + (kept + overlay.count + 1) * sizeof(char *));
    if (!copy) return false;
    *copy = (struct copy){overlay.copy, kept, overlay.count};
    for (size_t i = 0; i < kept + copy->added; i++)
        copy->entries[i] = i < kept ? environ[i] : overlay.entries[i - kept];
    overlay.copy = copy;
    return true;
}

void overlay_show(void)
{
    size_t kept = 0;
    while (environ && environ[kept]) kept++;
    overlay.original = environ;
    overlay.is_shown = is_current(environ, kept) || make_copy(kept);
    if (overlay.is_shown) __atomic_store_n(&environ, overlay.copy->entries, __ATOMIC_RELEASE);
}

void overlay_end(void)
{
    if (overlay.is_shown && environ == overlay.copy->entries &&
        is_current(overlay.original, overlay.copy->kept))
        __atomic_store_n(&environ, overlay.original, __ATOMIC_RELEASE);
    else /* something has changed the environment meanwhile, and that must last */
        while (overlay.is_shown && overlay.count) unsetenv(overlay.names[--overlay.count]);
    pthread_mutex_unlock(&overlay.lock);
}
