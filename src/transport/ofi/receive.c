#include "transport/ofi/receive.h"

#include "transport/ofi/frame.h"

static ssize_t post_buffer(struct frame *frame)
{
    struct fabric *fabric = frame->operation.fabric;
    fabric->is_drained = false;
    ssize_t status = fi_recv(fabric->endpoint, frame->bytes, frame_capacity(fabric),
                             frame->descriptor, FI_ADDR_UNSPEC, frame);
    if (unlikely(status != 0)) list_append(&fabric->unposted_frames, &frame->operation.item);
    return status;
}

/* An error here is a stranger's oversized message, or a connection that closed in the middle of a
 * frame and reports that itself. */
static void finish_buffer(struct operation *operation, int error, size_t bytes)
{
    struct frame *frame = container_of(operation, struct frame, operation);
    if (likely(!error)) unpack(&operation->fabric->unpacker, frame->bytes, bytes);
    post_buffer(frame);
}

void receive_replenish(struct fabric *fabric)
{
    while (!list_empty(&fabric->unposted_frames)) {
        struct frame *frame = list_first(&fabric->unposted_frames, struct frame, operation.item);
        list_remove(&frame->operation.item);
        if (post_buffer(frame) != 0) return;
    }
}

int receive_open(struct fabric *fabric, size_t buffer_count)
{
    for (size_t i = 0; i < buffer_count; i++) {
        struct frame *frame = NULL;
        int result = frame_take(fabric, &frame);
        if (result != SINEW_OK) return result;
        frame->operation.finish = finish_buffer;
        ssize_t status = post_buffer(frame);
        if (status != 0 && status != -FI_EAGAIN) return checked("fi_recv", status);
    }
    return SINEW_OK;
}
