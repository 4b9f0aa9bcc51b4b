#include "counters/sampler.h"

#include "common/cli.h"
#include "counters/options.h"
#include "util/clock.h"
#include "util/compiler.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

#define SERIES_BYTES (64 * MIB)

/* SIGALRM then ends the collector, so that a driver which never answers cannot hold up the job. */
enum { READING_SECONDS = 60 };

enum { MAX_SAMPLES = 1 << 16 };

static bool read_processors(char *list, cpu_set_t *set)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    if (strcmp(list, "last") == 0) {
        for (long i = count > 2 ? count - 2 : count - 1; i < count; i++) CPU_SET(i, set);
        return true;
    }
    for (char *range = NULL; (range = strsep(&list, ","));) {
        long first = 0, last = 0;
        const char *start = strsep(&range, "-");
        if (!read_whole_number(start, 0, CPU_SETSIZE - 1, &first) ||
            !read_whole_number(range ? range : start, first, CPU_SETSIZE - 1, &last))
            return false;
        while (first <= last) CPU_SET(first++, set);
    }
    return true;
}

void sampler_pin(void)
{
    if (!options.pin) return;
    cpu_set_t set;
    CPU_ZERO(&set);
    char *list = format_text("%s", options.pin);
    if (!read_processors(list, &set))
        warnx("the sampler is not pinned: \"%s\" is not like 3, 2-5, 1,7 or last", options.pin);
    else if (sched_setaffinity(0, sizeof set, &set) != 0)
        warn("the sampler is not pinned to %s", options.pin);
    else
        note("the sampler is on processor %d", sched_getcpu());
    free(list);
}

void sampler_start(struct sampler *sampler)
{
    size_t count = sampler->counters.count;
    if (options.has_series) {
        size_t fitting = SERIES_BYTES / sizeof *sampler->changes / (count + 1);
        sampler->sample_limit = round_up(min_size(fitting, MAX_SAMPLES) + 1, 2);
        sampler->times = allocate(sampler->sample_limit, sizeof *sampler->times);
        sampler->changes = allocate(sampler->sample_limit * count, sizeof *sampler->changes);
    }
    sampler->interval = options.interval_ms * MILLISECOND;
    sampler_sample(sampler);
    sampler->started = sampler->ended;
}

int64_t sampler_next_time(const struct sampler *sampler)
{
    if (!options.has_series) return NEVER;
    int64_t intervals = (clock_now() - sampler->started) / sampler->interval;
    return sampler->started + (intervals + 1) * sampler->interval;
}

/* Samples hold the change so far, so dropping one loses only detail. */
static void thin_out(struct sampler *sampler)
{
    size_t count = sampler->counters.count;
    sampler->sample_count /= 2;
    for (size_t i = 1; i < sampler->sample_count; i++) {
        sampler->times[i] = sampler->times[2 * i];
        memcpy(sampler->changes + i * count, sampler->changes + 2 * i * count,
               count * sizeof *sampler->changes);
    }
    sampler->interval *= 2;
    warnx("the time series is full, so its interval becomes %ld ms",
          (long)(sampler->interval / MILLISECOND));
}

void sampler_sample(struct sampler *sampler)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    sampler->ended = clock_now();
    alarm(READING_SECONDS);
    counters_read(&sampler->counters);
    alarm(0);
    if (!options.has_series) return;

    if (sampler->sample_count == sampler->sample_limit) thin_out(sampler);
    size_t count = sampler->counters.count;
    for (size_t i = 0; i < count; i++)
        sampler->changes[sampler->sample_count * count + i] = sampler->counters.at[i].change;
    sampler->times[sampler->sample_count++] = (double)now.tv_sec + (double)now.tv_nsec / SECOND;
}
