#include "transport/verbs/rail.h"

#include "util/error.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { CREDITS = 4096, CREDITS_MIN = 128, COMPLETION_BYTES = 128, FIRST_RAIL_ATTEMPTS = 8 };

struct route {
    struct port_address remote;
    struct ibv_ah *handle;
};

static rlim_t memlock_limit(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur;
}

size_t affordable(size_t wanted, size_t least, size_t bytes_each)
{
    return max_size(least, min_size(wanted, memlock_limit() / 4 / bytes_each));
}

int rail_fail(const struct rail *rail, const char *action)
{
    /* The kernel answers EPERM where the limit is zero. */
    bool is_limited =
        errno == ENOMEM ? memlock_limit() != RLIM_INFINITY : errno == EPERM && memlock_limit() == 0;
    if (is_limited)
        return fail(SINEW_ERR_MEMORY,
                    "cannot %s on %s: the limit on locked memory (RLIMIT_MEMLOCK) is %llu KiB; "
                    "raise it with ulimit -l",
                    action, rail->port.name, (unsigned long long)memlock_limit() / KIB);
    int code = errno == EOPNOTSUPP ? SINEW_ERR_UNSUPPORTED : SINEW_ERR_TRANSPORT;
    return fail(errno == ENOMEM ? SINEW_ERR_MEMORY : code, "cannot %s on %s: %m", action,
                rail->port.name);
}

int rail_open(struct rail *rail, size_t receives)
{
    struct ibv_context *context = rail->port.context;
    size_t entries = min_size(receives + affordable(CREDITS, CREDITS_MIN, COMPLETION_BYTES),
                              rail->port.device.max_cqe);
    rail->credits = rail->credits_max = (int)(entries - receives);
    /* A further rail may well lead nowhere, and must not hold up the first. */
    rail->attempts = receives ? FIRST_RAIL_ATTEMPTS : 1;
    if (fcntl(context->async_fd, F_SETFL, O_NONBLOCK) != 0)
        return rail_fail(rail, "watch for events");
    rail->pd = ibv_alloc_pd(context);
    if (!rail->pd) return rail_fail(rail, "allocate a protection domain");
    rail->channel = ibv_create_comp_channel(context);
    if (!rail->channel || fcntl(rail->channel->fd, F_SETFL, O_NONBLOCK) != 0)
        return rail_fail(rail, "create a completion channel");
    rail->cq = ibv_create_cq(context, (int)entries, NULL, rail->channel, 0);
    return rail->cq ? SINEW_OK : rail_fail(rail, "create a completion queue");
}

static void free_route(void *route)
{
    ibv_destroy_ah(((struct route *)route)->handle);
    free(route);
}

void rail_close(struct rail *rail)
{
    tdestroy(rail->routes, free_route);
    if (rail->cq) ibv_destroy_cq(rail->cq);
    if (rail->channel) ibv_destroy_comp_channel(rail->channel);
    if (rail->pd) ibv_dealloc_pd(rail->pd);
    ports_close(&rail->port, 1);
}

bool rail_arm(struct rail *rail)
{
    struct ibv_cq *cq = NULL;
    void *unused = NULL;
    while (ibv_get_cq_event(rail->channel, &cq, &unused) == 0) ibv_ack_cq_events(cq, 1);
    if (rail->has_stashed || ibv_req_notify_cq(rail->cq, 0) != 0) return false;
    /* Only completions that come after the request raise an event. */
    rail->has_stashed = ibv_poll_cq(rail->cq, 1, &rail->stashed) == 1;
    return !rail->has_stashed;
}

static int compare_routes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct port_address));
}

int rail_route(struct rail *rail, const struct port_address *remote, struct ibv_ah **route)
{
    struct route **known = tfind(remote, &rail->routes, compare_routes);
    if (known) {
        *route = (*known)->handle;
        return SINEW_OK;
    }
    struct ibv_ah_attr attributes = port_route(&rail->port, remote);
    for (int failures = 0; !(*route = ibv_create_ah(rail->pd, &attributes));)
        if (!rail_may_retry(rail, ++failures)) return rail_fail(rail, "find a route to the peer");
    struct route *added = malloc(sizeof *added);
    if (added) *added = (struct route){*remote, *route};
    if (added && tsearch(added, &rail->routes, compare_routes)) return SINEW_OK;
    ibv_destroy_ah(*route);
    free(added);
    return fail_memory("a route");
}

int rail_register(struct rail *rail, void *base, size_t bytes, unsigned access, struct ibv_mr **mr)
{
    *mr = ibv_reg_mr(rail->pd, base, bytes, access);
    if (*mr) return SINEW_OK;
    int cause = errno;
    char action[64];
    snprintf(action, sizeof action, "register %zu bytes", bytes);
    errno = cause;
    return rail_fail(rail, action);
}
