#include "mem/memory.h"

#include "util/error.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

static size_t machine_memory(void)
{
    struct sysinfo machine;
    return sysinfo(&machine) ? PTRDIFF_MAX
                             : (machine.totalram + machine.totalswap) * machine.mem_unit;
}

void memory_open(struct memory *memory)
{
    *memory = (struct memory){0};
    cache_open(&memory->cache, NULL, 0, 1);
    views_open(&memory->views, machine_memory());
}

void memory_attach(struct memory *memory, struct transport *shm, struct transport *network,
                   size_t limit, int host_size)
{
    memory->shm = shm;
    if (network && network->ops->register_region)
        cache_open(&memory->cache, network, limit, host_size);
}

void memory_close(struct memory *memory)
{
    while (memory->areas.count) {
        struct area *area =
            container_of(memory->areas.items[memory->areas.count - 1], struct area, pin.range);
        area->place = 0; /* a neighbour may still use its pages, which end with the last mapping */
        area_destroy(memory, area);
    }
    ranges_destroy(&memory->areas);
    cache_close(&memory->cache);
    views_close(&memory->views);
}

static void discard(struct memory *memory, struct area *area)
{
    size_t bytes = range_bytes(area->pin.range);
    if (area->pin.region) memory->registered_ahead -= bytes;
    cache_deregister(&memory->cache, area->pin.region);
    if (area->is_allocated) munmap(area_data(area), bytes);
    if (area->place) memory->shm->ops->free_block(memory->shm, area->place, bytes);
    free(area);
}

void area_destroy(struct memory *memory, struct area *area)
{
    ranges_remove(&memory->areas, &area->pin.range);
    discard(memory, area);
}

static int enlist(struct memory *memory, struct area *area, int result)
{
    area->pin.users = 1;
    if (result == SINEW_OK) result = ranges_insert(&memory->areas, &area->pin.range);
    if (result != SINEW_OK) discard(memory, area);
    return result;
}

static int map_new(struct memory *memory, size_t bytes, uint64_t *place, void **data)
{
    /* Shared memory is not refused for its size: it grows until some process is killed. */
    if (bytes > machine_memory())
        return fail(SINEW_ERR_MEMORY, "cannot allocate %zu bytes: the machine has %zu", bytes,
                    machine_memory());
    if (memory->shm) return memory->shm->ops->allocate_block(memory->shm, bytes, place, data);
    *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (*data != MAP_FAILED) return SINEW_OK;
    return fail(SINEW_ERR_MEMORY, "cannot allocate %zu bytes: %m", bytes);
}

int area_allocate(struct memory *memory, size_t bytes, struct area **allocated)
{
    struct area *area = calloc(1, sizeof *area);
    if (!area) return fail_memory("an allocation");
    void *data = NULL;
    int result = map_new(memory, bytes, &area->place, &data);
    area->is_allocated = result == SINEW_OK;
    area->pin.range = range_of(data, bytes);
    result = enlist(memory, area, result);
    if (result == SINEW_OK) *allocated = area;
    return result;
}

static int register_area(struct memory *memory, struct area *area)
{
    if (!memory_registers(memory)) return SINEW_OK;
    int result =
        cache_register(&memory->cache, area->pin.range, ACCESS_REMOTE_READ, &area->pin.region);
    if (result == SINEW_OK) memory->registered_ahead += range_bytes(area->pin.range);
    return result;
}

void area_register_ahead(struct memory *memory, struct area *area)
{
    if (memory->registered_ahead + range_bytes(area->pin.range) <= memory->cache.lockable / 2)
        register_area(memory, area);
}

int area_register(struct memory *memory, void *data, size_t bytes)
{
    struct range range = range_of(data, bytes);
    if (ranges_before(&memory->areas, ranges_after(&memory->areas, range.start), range.end))
        return fail(SINEW_ERR_ARGUMENT,
                    "the %zu bytes at %p overlap memory from sinew_register or sinew_alloc", bytes,
                    data);
    struct area *area = calloc(1, sizeof *area);
    if (!area) return fail_memory("a registration");
    area->pin.range = range;
    return enlist(memory, area, register_area(memory, area));
}

struct pin *memory_pin(struct memory *memory, const void *data, size_t bytes)
{
    if (!memory_registers(memory)) return NULL;
    struct area *area = area_find(memory, data, bytes);
    if (area && area->pin.region) {
        area->pin.users++;
        return &area->pin;
    }
    struct pin *pin = NULL;
    return cache_acquire(&memory->cache, data, bytes, &pin) == SINEW_OK ? pin : NULL;
}
