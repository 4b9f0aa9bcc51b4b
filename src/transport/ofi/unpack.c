#include "transport/ofi/unpack.h"

#include "util/list.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static const char malformed[] = "it sent a malformed frame";
static const char out_of_memory[] = "this rank is out of memory";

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

/* This and its callers return why the sender is lost, or NULL. */
static const char *deliver_packets(struct unpacker *unpacker, const struct frame_header *frame,
                                   size_t bytes)
{
    for (size_t at = sizeof *frame; at < bytes; at = round_up(at, FRAME_ALIGNMENT)) {
        const struct packet_header *packet = (const void *)((const char *)frame + at);
        at += sizeof *packet;
        if (unlikely(at > bytes || packet->bytes > bytes - at)) return malformed;
        unpacker->up.deliver(unpacker->owner, frame->from, &packet->header, packet + 1,
                             packet->bytes);
        at += packet->bytes;
    }
    return NULL;
}

static int compare_sources(const void *a, const void *b)
{
    uint64_t left = ((const struct source *)a)->name;
    uint64_t right = ((const struct source *)b)->name;
    return (left > right) - (left < right);
}

static struct source *source_of(struct unpacker *unpacker, const struct frame_header *frame)
{
    struct source wanted = {.name = (uint64_t)frame->from << 32 | frame->stream};
    if (unpacker->last_source && unpacker->last_source->name == wanted.name)
        return unpacker->last_source;
    struct source **found = tfind(&wanted, &unpacker->sources, compare_sources);
    if (found) return unpacker->last_source = *found;

    struct source *source = malloc(sizeof *source);
    if (!source) return NULL;
    *source = wanted;
    list_init(&source->early);
    if (tsearch(source, &unpacker->sources, compare_sources)) return source;
    free(source);
    return NULL;
}

static struct early_frame *early_frame_of(struct list *item)
{
    return container_of(item, struct early_frame, item);
}

/* A frame that came before would stay ahead of all the others for ever. */
static const char *keep_early(struct source *source, const struct frame_header *frame, size_t bytes)
{
    if (frame->sequence < source->next_sequence) return malformed;
    struct list *later = &source->early;
    for (; later->prev != &source->early; later = later->prev) {
        uint64_t sequence = early_frame_of(later->prev)->header->sequence;
        if (sequence == frame->sequence) return malformed;
        if (sequence < frame->sequence) break;
    }
    struct early_frame *copy = malloc(sizeof *copy + bytes);
    if (!copy) return out_of_memory;
    copy->bytes = bytes;
    memcpy(copy->header, frame, bytes);
    list_append(later, &copy->item);
    return NULL;
}

static const char *deliver_in_order(struct unpacker *unpacker, const struct frame_header *frame,
                                    size_t bytes)
{
    struct source *source = source_of(unpacker, frame);
    if (unlikely(!source)) return out_of_memory;
    if (frame->sequence != source->next_sequence) return keep_early(source, frame, bytes);
    source->next_sequence++;
    const char *problem = deliver_packets(unpacker, frame, bytes);
    list_for_each (item, &source->early) {
        struct early_frame *copy = early_frame_of(item);
        if (problem || copy->header->sequence != source->next_sequence) break;
        source->next_sequence++;
        problem = deliver_packets(unpacker, copy->header, copy->bytes);
        list_remove(item);
        free(copy);
    }
    return problem;
}

void unpack(struct unpacker *unpacker, const void *data, size_t bytes)
{
    const struct frame_header *frame = data;
    if (unlikely(bytes < sizeof *frame || frame->secret != unpacker->secret)) return;
    const char *problem = unpacker->arrives_in_order ? deliver_packets(unpacker, frame, bytes)
                                                     : deliver_in_order(unpacker, frame, bytes);
    if (unlikely(problem)) unpacker->up.lost(unpacker->owner, frame->from, problem);
}

static void free_source(void *node)
{
    struct source *source = node;
    list_for_each (item, &source->early) free(early_frame_of(item));
    free(source);
}

void unpacker_close(struct unpacker *unpacker)
{
    tdestroy(unpacker->sources, free_source);
}
