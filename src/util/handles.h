/* Numbers that stand for objects on the wire. A stale or invented one finds nothing. */
#pragma once

#include <stdint.h>

struct handle_slot {
    void *object;
    uint32_t next_free;
    uint16_t generation;
};

/* Starts zeroed. */
struct handles {
    struct handle_slot *slots;
    uint32_t count;
    uint32_t first_free; /* `count` for none */
};

void handles_destroy(struct handles *handles);

/* The handle is below 2^48. */
int handles_add(struct handles *handles, void *object, uint64_t *handle);
void handles_remove(struct handles *handles, uint64_t handle);

static inline void *handles_find(const struct handles *handles, uint64_t handle)
{
    uint32_t index = (uint32_t)handle;
    if (index >= handles->count || handles->slots[index].generation != handle >> 32) return 0;
    return handles->slots[index].object;
}
