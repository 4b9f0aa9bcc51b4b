#include "boot/caller.h"

#include "util/error.h"

#include <stdlib.h>

struct caller {
    struct boot boot;
    sinew_allgather_function *allgather;
    void *user;
    char unwanted[]; /* the function needs room even for what nobody will read */
};

static int caller_allgather(struct boot *boot, const void *mine, void *all, size_t bytes)
{
    struct caller *caller = container_of(boot, struct caller, boot);
    int code = bytes ? caller->allgather(mine, all ?: caller->unwanted, bytes, caller->user) : 0;
    if (code == 0) return SINEW_OK;
    return fail(SINEW_ERR_LAUNCHER, "the config's allgather function returned %d", code);
}

static int caller_barrier(struct boot *boot, void (*meanwhile)(void *user), void *user)
{
    (void)meanwhile, (void)user;
    return caller_allgather(boot, "", NULL, 1);
}

static void caller_leave(struct boot *boot)
{
    free(container_of(boot, struct caller, boot));
}

int caller_join(const struct hooks *hooks, struct boot **boot)
{
    struct caller *caller = malloc(sizeof *caller + (size_t)hooks->size * BOOT_BYTES_MAX);
    if (!caller) return fail_memory("the table of ranks");
    caller->boot = (struct boot){.rank = hooks->rank,
                                 .size = hooks->size,
                                 .barrier_blocks = true,
                                 .allgather = caller_allgather,
                                 .barrier = caller_barrier,
                                 .leave = caller_leave};
    caller->allgather = hooks->allgather;
    caller->user = hooks->allgather_user;
    *boot = &caller->boot;
    return SINEW_OK;
}
