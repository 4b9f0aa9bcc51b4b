#include "util/handles.h"

#include "util/error.h"

#include <stdlib.h>

void handles_destroy(struct handles *handles)
{
    free(handles->slots);
}

static int grow(struct handles *handles)
{
    uint32_t count = handles->count ? 2 * handles->count : 64;
    struct handle_slot *slots =
        count > handles->count ? reallocarray(handles->slots, count, sizeof *slots) : NULL;
    if (!slots) return fail_memory("operations in flight");
    for (uint32_t i = handles->count; i < count; i++)
        slots[i] = (struct handle_slot){.next_free = i + 1};
    handles->slots = slots;
    handles->count = count;
    return SINEW_OK;
}

int handles_add(struct handles *handles, void *object, uint64_t *handle)
{
    int result = handles->first_free == handles->count ? grow(handles) : SINEW_OK;
    if (result != SINEW_OK) return result;
    struct handle_slot *slot = &handles->slots[handles->first_free];
    *handle = (uint64_t)slot->generation << 32 | handles->first_free;
    handles->first_free = slot->next_free;
    slot->object = object;
    return SINEW_OK;
}

void handles_remove(struct handles *handles, uint64_t handle)
{
    struct handle_slot *slot = &handles->slots[(uint32_t)handle];
    slot->object = NULL;
    slot->generation++;
    slot->next_free = handles->first_free;
    handles->first_free = (uint32_t)handle;
}
