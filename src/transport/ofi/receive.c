#include "transport/ofi/receive.h"

#include "transport/ofi/frame.h"

#include <search.h>
#include <stdlib.h>

/* The frames of one sender's link. Even a fabric that matches messages in order may complete them
 * out of order. */
struct source {
    uint64_t name;
    uint64_t next_sequence;
    struct list early; /* by sequence */
};

/* A copy, so that frames which overtake another cannot take the last buffer from it. */
struct early_frame {
    struct list item;
    size_t bytes;
    struct frame_header header[];
};

static void deliver_packets(struct fabric *fabric, const struct frame_header *frame, size_t bytes)
{
    for (size_t at = sizeof *frame; at < bytes; at = round_up(at, FRAME_ALIGNMENT)) {
        const struct packet_header *packet = (const void *)((const char *)frame + at);
        at += sizeof *packet;
        if (unlikely(at > bytes || packet->bytes > bytes - at)) {
            fabric->up.lost(fabric->owner, frame->from, "it sent a malformed frame");
            return;
        }
        fabric->up.deliver(fabric->owner, frame->from, &packet->header, packet + 1, packet->bytes);
        at += packet->bytes;
    }
}

static int compare_sources(const void *a, const void *b)
{
    uint64_t left = ((const struct source *)a)->name;
    uint64_t right = ((const struct source *)b)->name;
    return (left > right) - (left < right);
}

static struct source *source_of(struct fabric *fabric, const struct frame_header *frame)
{
    struct source wanted = {.name = (uint64_t)frame->from << 32 | frame->stream};
    if (fabric->last_source && fabric->last_source->name == wanted.name) return fabric->last_source;
    struct source **found = tfind(&wanted, &fabric->sources, compare_sources);
    if (found) return fabric->last_source = *found;

    struct source *source = malloc(sizeof *source);
    if (!source) return NULL;
    *source = wanted;
    list_init(&source->early);
    if (tsearch(source, &fabric->sources, compare_sources)) return source;
    free(source);
    return NULL;
}

static struct early_frame *early_frame_of(struct list *item)
{
    return container_of(item, struct early_frame, item);
}

static bool keep_early(struct source *source, const struct frame_header *frame, size_t bytes)
{
    struct early_frame *copy = malloc(sizeof *copy + bytes);
    if (!copy) return false;
    copy->bytes = bytes;
    memcpy(copy->header, frame, bytes);
    struct list *later = &source->early;
    while (later->prev != &source->early &&
           early_frame_of(later->prev)->header->sequence > frame->sequence)
        later = later->prev;
    list_append(later, &copy->item);
    return true;
}

/* False when memory is out. */
static bool deliver_in_order(struct fabric *fabric, const struct frame_header *frame, size_t bytes)
{
    struct source *source = source_of(fabric, frame);
    if (unlikely(!source)) return false;
    if (frame->sequence != source->next_sequence) return keep_early(source, frame, bytes);
    source->next_sequence++;
    deliver_packets(fabric, frame, bytes);
    list_for_each (item, &source->early) {
        struct early_frame *copy = early_frame_of(item);
        if (copy->header->sequence != source->next_sequence) break;
        source->next_sequence++;
        deliver_packets(fabric, copy->header, copy->bytes);
        list_remove(item);
        free(copy);
    }
    return true;
}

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
    struct fabric *fabric = operation->fabric;
    struct frame *frame = container_of(operation, struct frame, operation);
    const struct frame_header *header = (const void *)frame->bytes;
    if (likely(!error && bytes >= sizeof *header && header->secret == fabric->secret)) {
        if (fabric->connections)
            deliver_packets(fabric, header, bytes);
        else if (!deliver_in_order(fabric, header, bytes))
            fabric->up.lost(fabric->owner, header->from, "this rank is out of memory");
    }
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

static void free_source(void *node)
{
    struct source *source = node;
    list_for_each (item, &source->early) free(early_frame_of(item));
    free(source);
}

void receive_close(struct fabric *fabric)
{
    tdestroy(fabric->sources, free_source);
}
