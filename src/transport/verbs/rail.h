/* A port in use: its protection domain, its one completion queue and its registered memory. */
#pragma once

#include "transport/verbs/port.h"
#include "util/compiler.h"

#include <errno.h>

struct rail {
    struct ibv_cq *cq;
    /* Requests that may still be posted. Even unsignalled ones complete if their queue pair fails,
     * and a completion queue that overflows is lost. */
    int credits;
    int credits_max;
    bool has_stashed;
    struct ibv_wc stashed; /* taken from the queue before sleeping, and not yet handled */
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    void *routes;       /* a search tree */
    int attempts;       /* to find a peer's Ethernet address */
    const char *why;    /* it has failed, in static text; or NULL */
    int64_t down_since; /* 0 while the port is up */
    struct port port;
};

/* For a zeroed rail that has its port. `rail_close` follows, even after a failure. */
int rail_open(struct rail *rail, size_t receives);
void rail_close(struct rail *rail);

/* Makes the channel readable at the next completion. False if there is one already. */
bool rail_arm(struct rail *rail);

static inline int rail_poll(struct rail *rail, int most, struct ibv_wc *completions)
{
    if (likely(!rail->has_stashed)) return ibv_poll_cq(rail->cq, most, completions);
    rail->has_stashed = false;
    *completions = rail->stashed;
    return 1;
}

/* Lasts as long as the rail, since requests may still name it after their peer has gone. */
int rail_route(struct rail *rail, const struct port_address *remote, struct ibv_ah **route);

/* Whether to repeat a call that takes a route, and has just failed for the given time. On RoCE the
 * kernel waits only a second for ARP, which a large job's start can exceed. */
static inline bool rail_may_retry(const struct rail *rail, int failures)
{
    return errno == ETIMEDOUT && failures < rail->attempts;
}

int rail_register(struct rail *rail, void *base, size_t bytes, unsigned access, struct ibv_mr **mr);

/* Describes the failure in errno, as in "cannot create a queue pair". */
COLD int rail_fail(const struct rail *rail, const char *action);

/* As many of `wanted` as fit in a quarter of the limit on locked memory, but at least `least`. */
size_t affordable(size_t wanted, size_t least, size_t bytes_each);
