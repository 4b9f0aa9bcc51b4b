/* Frames: the provider's own buffers, and the libfabric messages that they carry.
 *
 * On the wire a frame is a frame_header and then one or more packets. Each is a packet_header and
 * a payload, and starts at a multiple of FRAME_ALIGNMENT. */
#pragma once

#include "transport/ofi/fabric.h"

#include <stdalign.h>

enum { FRAME_ALIGNMENT = 8 };

struct frame_header {
    uint64_t secret;
    peer_id from;
    uint32_t stream; /* names the sender's link, whose frames `sequence` counts from 0 */
    uint64_t sequence;
};

struct packet_header {
    struct header header;
    uint64_t bytes;
};

enum { FRAME_OVERHEAD = sizeof(struct frame_header) + sizeof(struct packet_header) };

struct frame {
    struct operation operation;
    struct list all;
    struct region *region; /* NULL unless the provider needs it */
    void *descriptor;
    size_t used;
    size_t waiter_count;
    bool is_owed; /* counts as `unsent`: it holds a packet that was reported done */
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
