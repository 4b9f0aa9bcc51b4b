/* Frames: the provider's own buffers, each of which carries one libfabric message. */
#pragma once

#include "transport/ofi/fabric.h"

#include <stdalign.h>

struct frame {
    struct operation operation;
    struct list all;
    struct region *region; /* NULL unless the provider needs it */
    void *descriptor;
    size_t used;
    size_t waiter_count;
    bool is_owed;           /* counts as `unsent`: it holds a packet that was reported done */
    struct iovec pieces[2]; /* some providers read these until the send completes */
    alignas(CACHE_LINE) char bytes[];
};

/* The most that a frame takes on the wire. */
static inline size_t frame_capacity(const struct fabric *fabric)
{
    return FRAME_OVERHEAD + fabric->transport.max_payload;
}

/* Has room for a full frame and one more pointer. */
int frame_take(struct fabric *fabric, struct frame **frame);

static inline void frame_give_back(struct frame *frame)
{
    list_append(&frame->operation.fabric->spare_frames, &frame->operation.item);
}

/* A frame of another size, which is never given back. */
int frame_create(struct fabric *fabric, size_t bytes, struct frame **frame);
void frame_free(struct frame *frame);

void frames_deregister(struct fabric *fabric);
void frames_free(struct fabric *fabric);
