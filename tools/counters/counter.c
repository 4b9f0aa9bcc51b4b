#include "counters/counter.h"

#include "common/cli.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

void counters_add(struct counters *counters, struct counter counter)
{
    size_t count = counters->count++;
    if ((count & (count - 1)) == 0)
        counters->at = must_allocate(reallocarray(counters->at, 2 * count + 1, sizeof counter));
    counters->at[count] = counter;
}

bool read_small_file(const char *path, char *text, size_t room)
{
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, room - 1);
    if (file >= 0) close(file);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* Opened afresh each time, since a driver that restarts makes new files. CXI adds "@time". */
static bool read_file(const char *path, uint64_t *value)
{
    char text[64], *end = NULL;
    if (!read_small_file(path, text, sizeof text) || !isdigit((unsigned char)*text)) return false;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return errno == 0 && strchr("@ \r\n", *end);
}

/* Where events outnumber the processor's counters they take turns, and are scaled up. */
static bool read_event(int descriptor, uint64_t *value)
{
    struct {
        uint64_t count, time_enabled, time_running;
    } event;
    if (read(descriptor, &event, sizeof event) != sizeof event) return false;
    *value = event.count;
    if (event.time_running && event.time_running < event.time_enabled)
        *value = (uint64_t)((double)event.count * (double)event.time_enabled /
                            (double)event.time_running);
    return true;
}

/* A fall is a wrap if it began in the top sixteenth of the counter's range and ended in the lower
 * half. Otherwise the counter was reset, and has at least counted from 0. */
static uint64_t rise_through_a_fall(struct counter *counter, uint64_t value)
{
    unsigned bits = counter->bits ? counter->bits : 32;
    uint64_t largest = counter->latest >> bits ? UINT64_MAX : (UINT64_C(1) << bits) - 1;
    if (counter->latest > largest - largest / 16 && value < largest / 2)
        return (value - counter->latest) & largest;
    counter->resets++;
    return value;
}

static void advance(struct counter *counter, uint64_t value)
{
    bool is_gauge = !counter->path || strstr(counter->name, "in_use");
    if (counter->readings++ == 0) counter->latest = value;
    if (value < counter->latest && is_gauge) return;
    counter->change +=
        counter->unit *
        (value >= counter->latest ? value - counter->latest : rise_through_a_fall(counter, value));
    counter->latest = value;
}

void counters_read(struct counters *counters)
{
    for (size_t i = 0; i < counters->count; i++) {
        struct counter *counter = &counters->at[i];
        uint64_t value = 0;
        if (counter->path ? read_file(counter->path, &value)
                          : read_event(counter->descriptor, &value))
            advance(counter, value);
    }
}
