#include "transport/ofi/frame.h"

#include "transport/ofi/region.h"

#include <stdlib.h>

int frame_create(struct fabric *fabric, size_t bytes, struct frame **frame)
{
    struct frame *self = aligned_alloc(CACHE_LINE, round_up(sizeof *self + bytes, CACHE_LINE));
    if (!self) return fail_memory("a network buffer");
    *self = (struct frame){.operation.fabric = fabric};
    if (fabric->transport.needs_local_region) {
        int result = region_register(&fabric->transport, self->bytes, bytes, 0, &self->region);
        if (result != SINEW_OK) {
            free(self);
            return result;
        }
    }
    self->descriptor = region_descriptor(self->region);
    list_append(&fabric->frames, &self->all);
    *frame = self;
    return SINEW_OK;
}

int frame_take(struct fabric *fabric, struct frame **frame)
{
    if (unlikely(list_empty(&fabric->spare_frames)))
        return frame_create(fabric, frame_capacity(fabric) + sizeof(void *), frame);
    /* The last one back is the likeliest to be in the cache. */
    *frame = container_of(fabric->spare_frames.prev, struct frame, operation.item);
    list_remove(&(*frame)->operation.item);
    return SINEW_OK;
}

static void deregister(struct frame *frame)
{
    if (frame->region) region_deregister(&frame->operation.fabric->transport, frame->region);
    frame->region = NULL;
}

void frame_free(struct frame *frame)
{
    deregister(frame);
    list_remove(&frame->all);
    free(frame);
}

void frames_deregister(struct fabric *fabric)
{
    list_for_each (item, &fabric->frames) deregister(container_of(item, struct frame, all));
}

void frames_free(struct fabric *fabric)
{
    list_for_each (item, &fabric->frames) frame_free(container_of(item, struct frame, all));
}
