#include "transport/verbs/flow.h"

#include <stdlib.h>

#define FIRST_TIMEOUT (10 * MILLISECOND)
#define LONGEST_TIMEOUT (500 * MILLISECOND)

enum {
    WINDOW_MAX = 64, /* the bits of a bare acknowledgement */
    WINDOW_FIRST = 32,
    WINDOW_MIN = 8,
    REORDERING = 3,   /* how many transmissions may overtake one that is not lost */
    EARLY_MAX = 2048, /* segments kept out of order, for all peers */
};

enum segment_flags { IS_BARE = 1, ENDS_FRAME = 2, ASKS_ACKNOWLEDGEMENT = 4 };

struct early {
    struct early *next;
    size_t bytes;
    struct segment_header header;
    char data[];
};

static bool is_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

static struct endpoint *endpoint_for(const struct flow *flow)
{
    return flow->flows->sessions.queue.endpoint;
}

/* The next `attend` looks at the flow, so that the fast path never reads the clock. */
static void keep_time(struct flow *flow)
{
    if (unlikely(list_empty(&flow->timed))) list_append(&flow->flows->timed, &flow->timed);
    endpoint_for(flow)->alarm = 0;
}

void flows_init(struct flows *flows)
{
    list_init(&flows->timed);
    list_init(&flows->urgent);
    pool_init(&flows->frames, FRAME_MAX);
}

void flow_init(struct flow *flow, struct flows *flows)
{
    flow->flows = flows;
    flow->window = WINDOW_FIRST;
    list_init(&flow->timed);
    list_init(&flow->urgent);
}

static ALWAYS_INLINE void release_oldest(struct flow *flow)
{
    struct buffer *buffer = flow->first;
    flow->first = buffer->next;
    flow->oldest++;
    buffer_release(&endpoint_for(flow)->send_buffers, buffer);
}

static void drop_first_early(struct flow *flow)
{
    struct early *early = flow->early;
    flow->early = early->next;
    flow->flows->early_count--;
    free(early);
}

void flow_destroy(struct flow *flow)
{
    while (flow->first) release_oldest(flow);
    while (flow->early) drop_first_early(flow);
    if (flow->frame) pool_put(&flow->flows->frames, flow->frame);
    list_remove(&flow->timed);
    list_remove(&flow->urgent);
}

/* ---- Sending --------------------------------------------------------------------------------- */

static struct segment_header header_for(const struct flow *flow, uint32_t flags)
{
    return (struct segment_header){flow->session.remote_serial, flow->session.remote_handle, flags,
                                   flow->next, flow->expected};
}

/* The queue holds the buffer too, since a repeat may still be going out when it is acknowledged. */
static ALWAYS_INLINE void transmit(struct flow *flow, struct buffer *buffer)
{
    struct sessions *sessions = &flow->flows->sessions;
    bool is_inline = buffer->bytes <= sessions->queue.max_inline;
    struct ibv_sge piece = {(uintptr_t)buffer->data, buffer->bytes,
                            sessions->queue.endpoint->send_buffers.key};
    struct ibv_send_wr request;
    request.sg_list = &piece;
    request.num_sge = 1;
    request.opcode = IBV_WR_SEND;
    request.send_flags = is_inline ? IBV_SEND_INLINE : 0;
    session_address(sessions, &flow->session, &request);
    buffer->sent_at = ++flow->clock;
    buffer->holders += !is_inline;
    queue_post(&sessions->queue, &request, is_inline ? NULL : buffer, NULL);
}

/* Replies usually carry the acknowledgements. Ask for one only in time to keep the window open. */
static bool should_ask(const struct flow *flow, const struct send_buffers *buffers)
{
    uint32_t in_flight = flow->next - flow->oldest + 1;
    if (buffers_are_scarce(buffers)) return true;
    return in_flight >= flow->window / 2 &&
           (in_flight >= flow->window || flow->next - flow->asked_at >= flow->window / 4);
}

static ALWAYS_INLINE void send_segment(struct flow *flow, const struct record *record,
                                       const char *data, size_t bytes, uint32_t flags)
{
    struct send_buffers *buffers = &endpoint_for(flow)->send_buffers;
    struct buffer *buffer = buffer_take(buffers);
    if (unlikely(should_ask(flow, buffers))) {
        flags |= ASKS_ACKNOWLEDGEMENT;
        flow->asked_at = flow->next;
    }
    *(struct segment_header *)buffer->data = header_for(flow, flags);
    char *end = buffer->data + sizeof(struct segment_header);
    if (record) end = mempcpy(end, record, sizeof *record);
    if (bytes) memcpy(end, data, bytes);
    buffer->bytes = (uint32_t)(end + bytes - buffer->data);
    buffer->has_arrived = false;
    buffer->next = NULL;
    *(flow->first ? &flow->last->next : &flow->first) = buffer;
    flow->last = buffer;
    flow->next++;
    transmit(flow, buffer);
}

static ALWAYS_INLINE bool may_send(const struct flow *flow, uint32_t segments)
{
    const struct send_buffers *buffers = &endpoint_for(flow)->send_buffers;
    uint32_t in_flight = flow->next - flow->oldest;
    /* One buffer is left for acknowledgements, which the device may be unable to inline. */
    if (unlikely(buffers_are_scarce(buffers)) &&
        (in_flight >= FAIR_SHARE || buffers->free_count <= segments))
        return false;
    return in_flight < flow->window && in_flight + segments <= WINDOW_MAX &&
           queue_has_room(&flow->flows->sessions.queue, (int)segments);
}

static NOINLINE int send_in_segments(struct flow *flow, const struct record *first,
                                     const char *rest, size_t bytes)
{
    size_t most = flow->segment_bytes, taken = most - sizeof *first;
    if (!may_send(flow, (sizeof *first + bytes + most - 1) / most)) return TRANSPORT_RETRY;
    keep_time(flow);
    send_segment(flow, first, rest, taken, 0);
    for (; taken < bytes; taken += most)
        send_segment(flow, NULL, rest + taken, min_size(most, bytes - taken),
                     bytes - taken <= most ? ENDS_FRAME : 0);
    flow->owes_acknowledgement = false;
    return TRANSPORT_DONE;
}

int flow_send(struct flow *flow, const struct record *first, const void *rest, size_t bytes)
{
    if (unlikely(sizeof *first + bytes > flow->segment_bytes))
        return send_in_segments(flow, first, rest, bytes);
    if (unlikely(!may_send(flow, 1))) return TRANSPORT_RETRY;
    keep_time(flow);
    flow->owes_acknowledgement = false;
    send_segment(flow, first, rest, bytes, ENDS_FRAME);
    return TRANSPORT_DONE;
}

/* ---- Repairing ------------------------------------------------------------------------------- */

static void resend(struct flow *flow, struct buffer *buffer)
{
    struct segment_header *header = (struct segment_header *)buffer->data;
    if (!queue_has_room(&flow->flows->sessions.queue, 1)) return;
    if (!is_before(header->number, flow->recovered_at)) {
        flow->window = max_size(flow->window / 2, WINDOW_MIN);
        flow->growth = 0;
        flow->recovered_at = flow->next;
    }
    header->flags |= ASKS_ACKNOWLEDGEMENT;
    transmit(flow, buffer);
}

static void note_arrival(struct flow *flow, const struct buffer *buffer)
{
    if (is_before(flow->latest_arrival, buffer->sent_at)) flow->latest_arrival = buffer->sent_at;
}

/* Returns false if the acknowledgement is out of date, or impossible. */
static ALWAYS_INLINE bool take_acknowledgement(struct flow *flow, uint32_t expected)
{
    uint32_t count = expected - flow->oldest;
    if (unlikely(count > flow->next - flow->oldest)) return false;
    if (count == 0) return true;
    while (flow->oldest != expected) {
        note_arrival(flow, flow->first);
        release_oldest(flow);
    }
    flow->stalled_since = 0;
    if (unlikely((flow->growth += count) >= flow->window)) {
        flow->growth = 0;
        flow->window += flow->window < WINDOW_MAX;
        /* Keeps the marks comparable when numbers wrap. */
        if (is_before(flow->recovered_at, expected)) flow->recovered_at = expected;
    }
    return true;
}

/* Bit n of `arrived` stands for the segment n after the oldest. */
static void repair(struct flow *flow, uint64_t arrived)
{
    for (struct buffer *buffer = flow->first; buffer && arrived; buffer = buffer->next) {
        if (arrived & 1) note_arrival(flow, buffer);
        buffer->has_arrived |= arrived & 1;
        arrived >>= 1;
    }
    for (struct buffer *buffer = flow->first; buffer; buffer = buffer->next)
        if (!buffer->has_arrived && !is_before(flow->latest_arrival, buffer->sent_at + REORDERING))
            resend(flow, buffer);
}

static void check_timeout(struct flow *flow, int64_t now)
{
    if (!flow->stalled_since) {
        flow->stalled_since = now;
        flow->deadline = now + FIRST_TIMEOUT;
    } else if (now >= flow->deadline) {
        /* Once this repeat has arrived, all that went before it and has not counts as lost. */
        flow->clock += REORDERING;
        resend(flow, flow->first);
        int64_t waited = now - flow->stalled_since;
        flow->deadline = now + (waited < LONGEST_TIMEOUT ? waited : LONGEST_TIMEOUT);
        if (waited >= LONGEST_TIMEOUT) session_greet(&flow->flows->sessions, &flow->session);
        session_note_silence(&flow->flows->sessions, &flow->session, waited);
    }
    endpoint_set_alarm(endpoint_for(flow), flow->deadline);
}

/* ---- Receiving ------------------------------------------------------------------------------- */

static void acknowledge(struct flow *flow)
{
    struct segment_header header = header_for(flow, IS_BARE);
    uint64_t arrived = 0;
    for (const struct early *early = flow->early; early; early = early->next)
        arrived |= UINT64_C(1) << (early->header.number - flow->expected);
    flow->owes_acknowledgement = !session_send(&flow->flows->sessions, &flow->session, &header,
                                               sizeof header, &arrived, sizeof arrived);
}

static void acknowledge_soon(struct flow *flow)
{
    if (list_empty(&flow->urgent)) list_append(&flow->flows->urgent, &flow->urgent);
    endpoint_for(flow)->chores |= CHORES_DUE;
}

void flows_acknowledge(struct flows *flows)
{
    list_for_each (item, &flows->urgent) {
        list_leave(item);
        acknowledge(container_of(item, struct flow, urgent));
    }
}

void flows_tick(struct flows *flows, int64_t now)
{
    list_for_each (item, &flows->timed) {
        struct flow *flow = container_of(item, struct flow, timed);
        if (flow->owes_acknowledgement) acknowledge(flow);
        if (flow->owes_acknowledgement) endpoint_set_alarm(endpoint_for(flow), now + MILLISECOND);
        if (flow->first)
            check_timeout(flow, now);
        else if (!flow->owes_acknowledgement)
            list_leave(item);
    }
}

/* Without memory the segment is not taken, and comes again. */
static NOINLINE void assemble(struct flow *flow, const struct segment_header *header, size_t bytes)
{
    if (!flow->frame && !(flow->frame = pool_get(&flow->flows->frames))) return;
    if (bytes > FRAME_MAX - flow->frame_bytes) return;
    memcpy(flow->frame + flow->frame_bytes, header + 1, bytes);
    flow->frame_bytes += bytes;
    flow->expected++;
    if (!(header->flags & ENDS_FRAME)) return;
    endpoint_deliver(endpoint_for(flow), flow->session.peer, flow->frame, flow->frame_bytes);
    pool_put(&flow->flows->frames, flow->frame);
    flow->frame = NULL;
    flow->frame_bytes = 0;
}

static ALWAYS_INLINE void take_next(struct flow *flow, const struct segment_header *header,
                                    size_t bytes)
{
    if (unlikely(flow->frame || !(header->flags & ENDS_FRAME))) {
        assemble(flow, header, bytes);
        return;
    }
    flow->expected++;
    endpoint_deliver(endpoint_for(flow), flow->session.peer, (const char *)(header + 1), bytes);
}

/* Without room it is dropped, and comes again. */
static void keep_early(struct flow *flow, const struct segment_header *header, size_t bytes)
{
    if (header->number - flow->expected >= WINDOW_MAX || flow->flows->early_count == EARLY_MAX)
        return;
    struct early **place = &flow->early;
    while (*place && is_before((*place)->header.number, header->number)) place = &(*place)->next;
    if (*place && (*place)->header.number == header->number) return;
    struct early *early = malloc(sizeof *early + bytes);
    if (!early) return;
    *early = (struct early){*place, bytes, *header};
    memcpy(early->data, header + 1, bytes);
    *place = early;
    flow->flows->early_count++;
}

static NOINLINE void catch_up(struct flow *flow)
{
    for (struct early *early; (early = flow->early); drop_first_early(flow)) {
        if (early->header.number != flow->expected) break;
        flow->owes_acknowledgement = true;
        take_next(flow, &early->header, early->bytes);
    }
    acknowledge_soon(flow);
}

static NOINLINE void take_bare(struct flow *flow, const struct segment_header *header, size_t bytes)
{
    if (bytes == sizeof(uint64_t) && take_acknowledgement(flow, header->expected))
        repair(flow, *(const uint64_t *)(header + 1));
}

void flow_receive(struct flow *flow, const struct segment_header *header, size_t bytes)
{
    keep_time(flow);
    if (header->flags & IS_BARE) {
        take_bare(flow, header, bytes);
        return;
    }
    take_acknowledgement(flow, header->expected);
    flow->owes_acknowledgement = true;
    if (unlikely(header->number != flow->expected)) {
        keep_early(flow, header, bytes);
        acknowledge_soon(flow);
        return;
    }
    if (header->flags & ASKS_ACKNOWLEDGEMENT) acknowledge_soon(flow);
    take_next(flow, header, bytes);
    if (unlikely(flow->early)) catch_up(flow);
}
