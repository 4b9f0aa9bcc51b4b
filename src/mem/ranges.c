#include "mem/ranges.h"

#include "util/error.h"

#include <stdlib.h>
#include <string.h>

void ranges_destroy(struct ranges *ranges)
{
    free(ranges->starts);
    free(ranges->items);
    *ranges = (struct ranges){0};
}

/* How many start at or before `point`. No step branches on its outcome, which no processor could
 * predict. */
static size_t count_up_to(const struct ranges *ranges, uint64_t point)
{
    if (!ranges->count) return 0;
    const uint64_t *first = ranges->starts;
    for (size_t left = ranges->count; left > 1; left -= left / 2) {
        const uint64_t *middle = first + left / 2;
        first = *middle <= point ? middle : first;
    }
    return first - ranges->starts + (*first <= point);
}

struct range *ranges_find(const struct ranges *ranges, struct range wanted)
{
    size_t count = count_up_to(ranges, wanted.start);
    struct range *last = count ? ranges->items[count - 1] : NULL;
    return last && wanted.end <= last->end && wanted.start < last->end ? last : NULL;
}

size_t ranges_after(const struct ranges *ranges, uint64_t point)
{
    size_t index = count_up_to(ranges, point);
    while (index > 0 && ranges->items[index - 1]->end > point) index--;
    return index;
}

static int grow(struct ranges *ranges)
{
    size_t capacity = max_size(2 * ranges->capacity, 8);
    uint64_t *starts = reallocarray(ranges->starts, capacity, sizeof *starts);
    if (starts) ranges->starts = starts;
    struct range **items = reallocarray(ranges->items, capacity, sizeof(struct range *));
    if (items) ranges->items = items;
    if (!starts || !items) return fail_memory("a table of memory ranges");
    ranges->capacity = capacity;
    return SINEW_OK;
}

static void move_tail(struct ranges *ranges, size_t from, size_t to)
{
    size_t count = ranges->count - from;
    memmove(ranges->starts + to, ranges->starts + from, count * sizeof(uint64_t));
    memmove(ranges->items + to, ranges->items + from, count * sizeof(struct range *));
    ranges->count = to + count;
}

int ranges_insert(struct ranges *ranges, struct range *range)
{
    int result = ranges->count == ranges->capacity ? grow(ranges) : SINEW_OK;
    if (result != SINEW_OK) return result;
    size_t index = count_up_to(ranges, range->start);
    move_tail(ranges, index, index + 1);
    ranges->starts[index] = range->start;
    ranges->items[index] = range;
    return SINEW_OK;
}

void ranges_remove(struct ranges *ranges, const struct range *range)
{
    size_t count = count_up_to(ranges, range->start);
    move_tail(ranges, count, count - 1);
}
