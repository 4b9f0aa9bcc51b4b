#include "transport/ofi/send.h"

#include "transport/ofi/completions.h"
#include "transport/ofi/frame.h"

/* Above this, a transmission of its own costs a payload less than being copied. */
#define COPY_MAX (8 * KIB)

/* What a link may have in flight. It bounds the memory that a slow peer can tie up. */
#define WINDOW (512 * KIB)
#define LEAST_CHARGE (8 * KIB)

static size_t charge_of(const struct frame *frame)
{
    return max_size(frame->used, LEAST_CHARGE);
}

/* The lock orders the writers, so this needs no read-modify-write. */
static void set_owed(struct frame *frame, bool is_owed)
{
    atomic_uint *unsent = &frame->operation.fabric->transport.unsent;
    unsigned others = atomic_load_explicit(unsent, memory_order_relaxed) - frame->is_owed;
    atomic_store_explicit(unsent, others + is_owed, memory_order_relaxed);
    frame->is_owed = is_owed;
}

/* The completions of a frame's packets are stacked downwards from its end. */
static struct completion **waiter_at(struct frame *frame, size_t index)
{
    return (struct completion **)(frame->bytes + frame_capacity(frame->operation.fabric)) - index;
}

static bool has_room(struct frame *frame, size_t payload_bytes)
{
    size_t end = round_up(frame->used, FRAME_ALIGNMENT) + sizeof(struct packet_header);
    return end + payload_bytes <=
           (size_t)((char *)waiter_at(frame, frame->waiter_count) - frame->bytes);
}

static void settle(struct fabric_link *link, struct frame *frame, int error)
{
    for (size_t i = 0; i < frame->waiter_count; i++) {
        struct completion *waiter = *waiter_at(frame, i);
        waiter->done(waiter, link_result(link, error));
    }
    frame_give_back(frame);
}

static void finish_frame(struct operation *operation, int error, size_t bytes)
{
    (void)bytes;
    struct frame *frame = container_of(operation, struct frame, operation);
    struct fabric_link *link = operation->link;
    link->window_used -= charge_of(frame);
    set_owed(frame, false);
    /* Nothing after a gap can be delivered. A connection reports its own end, and only after what
     * the peer last sent. */
    if (unlikely(error) && !link->fabric->connections) link_end(link, error);
    settle(link, frame, error);
}

static int open_frame(struct fabric_link *link)
{
    if (link->window_used >= WINDOW) return TRANSPORT_RETRY;
    int result = frame_take(link->fabric, &link->open_frame);
    /* Frames that are in flight will come back, so a limit on memory need not end the link. */
    if (unlikely(result != SINEW_OK)) return link->window_used ? TRANSPORT_RETRY : result;
    struct frame *frame = link->open_frame;
    *(struct frame_header *)frame->bytes = (struct frame_header){.secret = link->fabric->secret,
                                                                 .from = link->alias,
                                                                 .stream = link->stream,
                                                                 .sequence = link->sequence};
    frame->used = sizeof(struct frame_header);
    frame->waiter_count = 0;
    frame->operation.finish = finish_frame;
    return TRANSPORT_DONE;
}

/* `tail` is the last packet's payload, if that was not copied. */
static int post_frame(struct fabric_link *link, const void *tail, size_t tail_bytes)
{
    struct frame *frame = link->open_frame;
    if (unlikely(!link_has_slot(link, SENDING))) return TRANSPORT_RETRY;
    frame->pieces[0] = (struct iovec){frame->bytes, frame->used};
    frame->pieces[1] = (struct iovec){(void *)tail, tail_bytes};
    ssize_t status = tail ? fi_sendv(link->endpoint, frame->pieces, NULL, 2, link->address, frame)
                          : fi_send(link->endpoint, frame->bytes, frame->used, frame->descriptor,
                                    link->address, frame);
    int answer = link_posted(link, &frame->operation, SENDING, status);
    if (likely(answer == TRANSPORT_POSTED)) {
        link->open_frame = NULL;
        link->sequence++;
        link->window_used += charge_of(frame);
        list_leave(&link->batching);
    } else if (answer < 0) {
        link_end(link, (int)-status);
    }
    return answer;
}

static int make_room(struct fabric_link *link, size_t payload_bytes)
{
    if (link->open_frame) {
        if (has_room(link->open_frame, payload_bytes)) return TRANSPORT_DONE;
        int answer = post_frame(link, NULL, 0);
        if (answer != TRANSPORT_POSTED) return answer;
    }
    return open_frame(link);
}

/* Only the completion queue tells whether the frames have left. Those that nobody waits for are
 * finished here, or a run of sends would use up the room for reading ahead. */
static void report_unsent(struct fabric *fabric)
{
    completions_read_ahead(fabric);
    size_t kept = 0;
    for (size_t i = 0; i < fabric->completed_count; i++) {
        struct operation *operation = fabric->completed[i].op_context;
        struct frame *frame = operation->finish == finish_frame
                                  ? container_of(operation, struct frame, operation)
                                  : NULL;
        if (frame) set_owed(frame, false);
        if (frame && !frame->waiter_count)
            operation_finish(operation, 0, 0);
        else
            fabric->completed[kept++] = fabric->completed[i];
    }
    fabric->completed_count = kept;
    if (fabric->transport.unsent) fabric->transport.on_unsent(fabric->owner);
}

static bool can_gather(const struct fabric *fabric)
{
    return !fabric->transport.needs_local_region && fabric->info->tx_attr->iov_limit > 1;
}

int send_packet(struct link *base, struct packet *packet)
{
    struct fabric_link *link = link_of(base);
    struct fabric *fabric = link->fabric;
    size_t bytes = min_size(packet->bytes, fabric->transport.max_payload);
    int answer = link_admit(link);
    if (likely(answer == TRANSPORT_DONE)) answer = make_room(link, bytes);
    if (unlikely(answer != TRANSPORT_DONE)) return answer;

    struct frame *frame = link->open_frame;
    size_t used = frame->used;
    size_t waiter_count = frame->waiter_count;
    bool lent = packet->completion && bytes > COPY_MAX && can_gather(fabric);
    bool held = packet->completion && bytes <= COPY_MAX && packet->flags & PACKET_MORE;

    /* The padding is zeroed so that no stale memory leaves the process. */
    memset(frame->bytes + used, 0, FRAME_ALIGNMENT);
    struct packet_header *header = (void *)(frame->bytes + round_up(used, FRAME_ALIGNMENT));
    *header = (struct packet_header){packet->header, bytes};
    size_t copied = lent ? 0 : bytes;
    if (copied) memcpy(header + 1, packet->payload, copied);
    frame->used = (char *)(header + 1) + copied - frame->bytes;
    if (lent || held) *waiter_at(frame, frame->waiter_count++) = packet->completion;

    if (held && !waiter_count) list_append(&fabric->batching, &link->batching);
    answer = held ? TRANSPORT_POSTED : post_frame(link, lent ? packet->payload : NULL, bytes);
    if (likely(answer == TRANSPORT_POSTED)) {
        packet->bytes = bytes;
        if (lent || held) return TRANSPORT_POSTED;
        set_owed(frame, true);
        if (unlikely(fabric->transport.on_unsent)) report_unsent(fabric);
        return TRANSPORT_DONE;
    }
    frame->used = used;
    frame->waiter_count = waiter_count;
    if (!waiter_count) {
        frame_give_back(frame);
        link->open_frame = NULL;
    }
    return answer;
}

int send_batches(struct fabric *fabric)
{
    int sent = 0;
    list_for_each (item, &fabric->batching)
        sent += post_frame(container_of(item, struct fabric_link, batching), NULL, 0) ==
                TRANSPORT_POSTED;
    return sent;
}

void send_abandon_batch(struct fabric_link *link)
{
    struct frame *frame = link->open_frame;
    link->open_frame = NULL;
    if (frame) settle(link, frame, link->error);
}
