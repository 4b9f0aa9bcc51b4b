#include "counters/collector.h"

#include "counters/options.h"
#include "counters/sources.h"
#include "counters/tree.h"
#include "util/clock.h"

#include <poll.h>
#include <unistd.h>

enum { TIME_IS_UP = 0, HOSTS_ARE_DONE = 1 };

/* Returns what the supervisor says, or one of the above. */
static int await(int line, int hosts_are_done, int64_t deadline)
{
    struct pollfd watched[] = {{line, POLLIN, 0}, {hosts_are_done, POLLIN, 0}};
    int count = -1;
    while (count < 0) {
        int64_t now = clock_now(), left = deadline > now ? deadline - now : 0;
        struct timespec time = {left / SECOND, left % SECOND};
        count = ppoll(watched, 2, deadline == NEVER ? NULL : &time, NULL);
    }
    char word = TIME_IS_UP;
    if (watched[1].revents) return HOSTS_ARE_DONE;
    if (count && read(line, &word, 1) != 1) _exit(EXIT_FAILURE);
    return word;
}

void collect(const struct place *place, pid_t command, int line)
{
    static struct sampler sampler;
    sampler_pin();
    nics_find_counters(&sampler.counters, place->index == 0);
    if (options.has_os_metrics) events_open_counters(&sampler.counters, command);
    sampler_start(&sampler);
    if (write(line, &(char){SAYS_READY}, 1) != 1) return;
    note("task %ld reads %zu counters", place->index, sampler.counters.count);

    int hosts_are_done = tree_start(place);
    for (int word = TIME_IS_UP; word != SAYS_ENDED;) {
        word = await(line, -1, sampler_next_time(&sampler));
        sampler_sample(&sampler);
    }
    tree_contribute(summary_of_host(&sampler, place->index));

    int64_t deadline = NEVER;
    while (hosts_are_done >= 0 && await(line, hosts_are_done, deadline) == SAYS_HURRY)
        deadline = clock_now() + HURRY_SECONDS * SECOND;
    tree_finish();
}
