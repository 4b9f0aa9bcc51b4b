/* A ping-pong of 8-byte puts whose target polls its memory, as in ucx_perftest's put latency.
 * sinew-perf has no such case, since polling is sound only inside a host.
 *
 *     sinew-run -n 2 bench/put_poll
 *
 * Prints the nanoseconds of one way. */
#include "util/clock.h"

#include <err.h>
#include <sinew.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARM_UPS = 10000, PUTS = 1000000 };

static void must(int result)
{
    if (result != SINEW_OK) errx(EXIT_FAILURE, "%s", sinew_last_error());
}

int main(void)
{
    sinew_comm *world = NULL;
    must(sinew_init(NULL, &world));
    if (sinew_size(world) != 2) errx(EXIT_FAILURE, "it takes two ranks on one host");
    int rank = sinew_rank(world);
    void *memory = NULL;
    sinew_window *window = NULL;
    must(sinew_window_alloc(world, sizeof(int64_t), &memory, &window));
    _Atomic int64_t *latest = memory;

    int64_t start = 0;
    for (int64_t turn = 1; turn <= WARM_UPS + PUTS; turn++) {
        if (turn % 2 == rank)
            must(sinew_put(window, !rank, 0, &turn, sizeof turn, NULL));
        else
            while (atomic_load_explicit(latest, memory_order_acquire) != turn) continue;
        if (turn == WARM_UPS) start = clock_now();
    }
    if (rank == 0) printf("%.1f\n", (double)(clock_now() - start) / PUTS);
    must(sinew_window_free(window));
    must(sinew_finalize(world));
}
