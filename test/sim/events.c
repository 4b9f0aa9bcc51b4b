/* A radix heap: with millions of messages under way, a binary one spends its time in cache misses.
 *
 * An event lies in the bucket of the highest bit in which its time differs from that of the last
 * one taken. Events of one time therefore share a bucket, and keep their order. */
#include "sim/events.h"

#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

struct event {
    double time;
    event_handler *handler;
    void *subject;
};

struct bucket {
    struct event *events;
    size_t count;
    size_t capacity;
    double earliest;
};

static struct agenda {
    struct bucket buckets[64];
    uint64_t in_use; /* a bit for each bucket */
    size_t taken;    /* from the first */
    double last_taken;
    double now;
} agenda;

/* Times are not negative, so these are in the same order, and their highest bit is 0. */
static uint64_t bits_of(double time)
{
    uint64_t bits = 0;
    memcpy(&bits, &time, sizeof bits);
    return bits;
}

static void file(struct event event)
{
    int index = 63 - __builtin_clzll((bits_of(event.time) ^ bits_of(agenda.last_taken)) << 1 | 1);
    struct bucket *bucket = &agenda.buckets[index];
    if (bucket->count == bucket->capacity) {
        bucket->capacity = 2 * bucket->capacity + 64;
        bucket->events = reallocarray(bucket->events, bucket->capacity, sizeof event);
        EXPECT(bucket->events);
    }
    if (!bucket->count || event.time < bucket->earliest) bucket->earliest = event.time;
    bucket->events[bucket->count++] = event;
    agenda.in_use |= UINT64_C(1) << index;
}

void event_at(double time, event_handler *handler, void *subject)
{
    EXPECT(time >= agenda.now);
    file((struct event){time, handler, subject});
}

static struct bucket *first_in_use(void)
{
    return &agenda.buckets[__builtin_ctzll(agenda.in_use)];
}

static void empty_first_in_use(void)
{
    first_in_use()->count = 0;
    agenda.in_use &= agenda.in_use - 1;
}

static struct event take_first(void)
{
    struct bucket first = *first_in_use();
    if (first_in_use() != agenda.buckets) {
        empty_first_in_use();
        agenda.last_taken = first.earliest;
        for (size_t i = 0; i < first.count; i++) file(first.events[i]);
    }
    struct event event = agenda.buckets[0].events[agenda.taken++];
    if (agenda.taken == agenda.buckets[0].count) {
        empty_first_in_use();
        agenda.taken = 0;
    }
    return event;
}

double events_now(void)
{
    return agenda.now;
}

bool events_skip_to(double time)
{
    if (agenda.in_use && first_in_use()->earliest < time) return false;
    agenda.now = time;
    return true;
}

void events_run(void)
{
    while (agenda.in_use) {
        struct event event = take_first();
        agenda.now = event.time;
        event.handler(event.subject);
    }
    for (size_t i = 0; i < COUNT_OF(agenda.buckets); i++) free(agenda.buckets[i].events);
    agenda = (struct agenda){0};
}
