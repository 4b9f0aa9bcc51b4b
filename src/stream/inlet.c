#include "stream/inlet.h"

#include <stdlib.h>

/* A stream's inlets may together keep as much as its ring holds, and each at least this much. */
#define WINDOW_MIN (16 * KIB)

/* A plain receive keeps nothing, so this only bounds what is on its way. */
#define PLAIN_WINDOW (4 * MIB)

struct record {
    struct list link;
    enum { RECORD_PIECE, RECORD_LOAN, RECORD_END } kind;
    bool is_last;
    uint64_t tag; /* of an end: minus its code */
    size_t bytes;
    size_t done;
    struct locator locator;
    char payload[];
};

_Static_assert(sizeof(struct record) + 2 * sizeof(struct list) <= RECORD_COST, "credit covers it");

static void dismiss(struct inlet *inlet, int result)
{
    struct fault fault = {0};
    fault_keep(&fault, result);
    if (inlet->is_connected) pipe_send_verdict(inlet->streams, inlet->peer, inlet->outlet, result);
    if (inlet->stream) stream_detach_writer(inlet->stream, &inlet->writer);
    list_for_each (item, &inlet->records) streams_free(container_of(item, struct record, link));
    handles_remove(&inlet->streams->inlets, inlet->handle);
    if (inlet->finished) inlet->finished(inlet, fault_raise(&fault));
    streams_free(inlet);
}

static void stop(struct writer *writer, int result)
{
    dismiss(container_of(writer, struct inlet, writer), result);
}

/* A relay's verdict waits for those of the ranks that it feeds. */
static void finish(struct inlet *inlet, int result)
{
    sinew_stream *stream = inlet->stream;
    if (stream) stream_fail(stream, result);
    if (stream && inlet->is_sole) stream_end(stream);
    if (stream && result == SINEW_OK && inlet->is_sole && !list_empty(&stream->relays))
        stream_await_taps(stream, &inlet->writer);
    else
        dismiss(inlet, result);
}

static size_t window(const struct inlet *inlet)
{
    const sinew_stream *stream = inlet->stream;
    return stream ? max_size(stream->ring.capacity / stream->writer_count, WINDOW_MIN)
                  : PLAIN_WINDOW;
}

static void send_grant(struct inlet *inlet, enum packet_kind kind, uint64_t addressee)
{
    inlet->grant.limit = max_size(inlet->grant.limit, inlet->cleared + window(inlet));
    inlet->grant.taken = inlet->taken;
    inlet->grant.item_mask = inlet->stream ? inlet->stream->item_mask : 0;
    pipe_notify(inlet->streams, inlet->peer,
                (struct header){route_make(kind, 0), addressee, inlet->handle}, &inlet->grant,
                sizeof inlet->grant);
}

/* Grows the buffer of a sinew_recv_alloc(). What does not fit is dropped, and reported at the end.
 */
static void make_room(struct receive *receive, uint64_t taken, size_t bytes)
{
    struct buffer *sink = &receive->sink;
    if (!receive->allocation || taken > sink->bytes || bytes <= sink->bytes - taken) return;
    size_t wanted = receive->bytes != SINEW_UNTIL_END ? receive->bytes : 2 * sink->bytes;
    wanted = max_size(wanted, taken + bytes);
    void *data = realloc(sink->data, wanted);
    if (data) *sink = buffer_of(data, wanted);
}

/* How much of `bytes` may go in now. False if not even an empty message may. */
static bool find_room(struct inlet *inlet, uint64_t tag, size_t *bytes)
{
    sinew_stream *stream = inlet->stream;
    if (!stream) return true;
    size_t room = stream_room(stream);
    if (stream->fault.code != SINEW_OK || (*bytes && !room)) return false;
    if (!inlet->is_inside_message && !stream_begin_message(stream, inlet->source, tag))
        return false;
    inlet->is_inside_message = true;
    *bytes = min_size(*bytes, room);
    return true;
}

static void store(struct inlet *inlet, const void *data, size_t bytes)
{
    sinew_stream *stream = inlet->stream;
    if (stream) {
        copy_bytes(ring_at(&stream->ring, stream_written(stream)), data, bytes);
        stream_produce(stream, bytes);
    } else {
        struct buffer *sink = &inlet->receive->sink;
        make_room(inlet->receive, inlet->taken, bytes);
        if (inlet->taken < sink->bytes)
            buffer_write(sink, inlet->taken, data, min_size(bytes, sink->bytes - inlet->taken));
    }
    inlet->taken += bytes;
}

/* After the whole of a piece or loan has been stored. The inlet may be gone afterwards. */
static void clear(struct inlet *inlet, size_t cost, bool is_last, bool was_lent)
{
    sinew_stream *stream = inlet->stream;
    inlet->cleared += cost;
    if (is_last && stream && stream_written(stream) & stream->item_mask) {
        finish(inlet, fail(SINEW_ERR_MISMATCH,
                           "a message from rank %d ends inside one of the stream's %zu-byte items",
                           inlet->source, stream->item_mask + 1));
        return;
    }
    if (is_last && stream) {
        stream_finish_message(stream);
        inlet->is_inside_message = false;
        list_leave(&inlet->writer.turn);
    }
    if (is_last && inlet->is_single) {
        finish(inlet, SINEW_OK);
        return;
    }
    if (stream && (!is_last || !list_empty(&inlet->records)))
        stream_queue_writer(stream, &inlet->writer);
    size_t bytes = window(inlet);
    bool is_due = was_lent || inlet->cleared + bytes >= inlet->grant.limit + bytes / 4;
    if (is_due && inlet->is_connected) send_grant(inlet, PACKET_PIPE_GRANT, inlet->outlet);
}

static int store_loan(struct inlet *inlet, const struct record *record, size_t bytes)
{
    struct peer *peer = inlet->peer;
    if (peer->state >= PEER_LEFT) return fail_peer(peer);
    struct view *view = view_acquire(&peer->context->memory.views, peer->link, peer->id,
                                     &record->locator, record->bytes);
    if (!view) return fail(SINEW_ERR_MEMORY, "cannot map the data of rank %d", inlet->source);
    store(inlet, view->block + record->locator.offset + record->done, bytes);
    view_release(view);
    return SINEW_OK;
}

static int result_of_end(const struct inlet *inlet, const struct record *end)
{
    if (inlet->is_doomed) return fail_peer(inlet->peer);
    if (end->tag) return pipe_failure(inlet->source, end->tag, end->payload, end->bytes);
    if (!inlet->is_inside_message && !inlet->is_single) return SINEW_OK;
    return fail(SINEW_ERR_PEER, "rank %d ended its data inside a message", inlet->source);
}

static size_t pour(struct writer *writer)
{
    struct inlet *inlet = container_of(writer, struct inlet, writer);
    /* A rank that is closing has told its peers that it reads their loans no more. */
    if (list_empty(&inlet->records) || inlet->streams->context->state != PEER_OPEN) return 0;
    struct record *record = list_first(&inlet->records, struct record, link);
    if (record->kind == RECORD_END) {
        finish(inlet, result_of_end(inlet, record));
        return RECORD_COST;
    }
    size_t bytes = record->bytes - record->done;
    if (!find_room(inlet, record->tag, &bytes)) return 0;
    bool is_loan = record->kind == RECORD_LOAN;
    int result = is_loan ? store_loan(inlet, record, bytes) : SINEW_OK;
    if (!is_loan) store(inlet, record->payload + record->done, bytes);
    if (result != SINEW_OK) {
        finish(inlet, result);
        return RECORD_COST;
    }
    record->done += bytes;
    if (record->done == record->bytes) {
        size_t cost = RECORD_COST + (is_loan ? 0 : record->bytes);
        bool is_last = record->is_last;
        list_remove(&record->link);
        streams_free(record);
        clear(inlet, cost, is_last, is_loan);
    }
    return RECORD_COST + bytes;
}

static void keep(struct inlet *inlet, struct record model, const void *payload)
{
    size_t bytes = model.kind == RECORD_LOAN ? 0 : model.bytes;
    struct record *record = streams_allocate(inlet->streams, 0, sizeof *record + bytes);
    if (!record) {
        finish(inlet, SINEW_ERR_MEMORY);
        return;
    }
    *record = model;
    if (payload) copy_bytes(record->payload, payload, bytes);
    list_append(&inlet->records, &record->link);
    if (inlet->stream)
        stream_queue_writer(inlet->stream, &inlet->writer);
    else
        pour(&inlet->writer);
}

static void take_piece(struct inlet *inlet, uint64_t tag, const char *data, size_t bytes,
                       bool is_last)
{
    const sinew_stream *stream = inlet->stream;
    bool has_turn =
        !stream || list_empty(&stream->turns) || stream->turns.next == &inlet->writer.turn;
    if (has_turn && list_empty(&inlet->records) && (!stream || stream_room(stream) >= bytes) &&
        find_room(inlet, tag, &bytes)) {
        store(inlet, data, bytes);
        clear(inlet, RECORD_COST + bytes, is_last, false);
    } else {
        keep(inlet, (struct record){.is_last = is_last, .tag = tag, .bytes = bytes}, data);
    }
}

void inlet_take_whole(struct inlet *inlet, uint64_t tag, const void *data, size_t bytes)
{
    take_piece(inlet, tag, data, bytes, true);
}

/* NULL if the packet is to be dropped. */
static struct inlet *find(struct streams *streams, struct peer *peer, const struct header *header,
                          size_t cost)
{
    struct inlet *inlet = handles_find(&streams->inlets, header->value);
    if (!inlet || inlet->peer != peer || inlet->writer.awaits_taps ||
        streams->context->state != PEER_OPEN)
        return NULL;
    inlet->received += cost;
    if (!peer || inlet->received <= inlet->grant.limit) return inlet;
    peer_lose(peer, "it overran a stream's credit");
    return NULL;
}

void inlet_on_piece(struct streams *streams, struct peer *peer, const struct header *header,
                    const void *payload, size_t bytes)
{
    struct inlet *inlet = find(streams, peer, header, RECORD_COST + bytes);
    bool is_last = piece_is_last(header->route) && bytes == piece_bytes(header->route);
    if (inlet) take_piece(inlet, header->tag, payload, bytes, is_last);
}

void inlet_on_loan(struct streams *streams, struct peer *peer, const struct header *header,
                   const void *payload, size_t bytes)
{
    struct inlet *inlet = find(streams, peer, header, RECORD_COST);
    struct record loan = {.kind = RECORD_LOAN,
                          .is_last = piece_is_last(header->route),
                          .tag = header->tag,
                          .bytes = piece_bytes(header->route)};
    if (inlet && message_parse(peer, &loan.locator, sizeof loan.locator, payload, bytes))
        keep(inlet, loan, NULL);
}

static bool has_all(const struct inlet *inlet)
{
    if (list_empty(&inlet->records)) return inlet->writer.awaits_taps;
    const struct record *last = container_of(inlet->records.prev, struct record, link);
    return last->kind == RECORD_END || (last->is_last && inlet->is_single);
}

/* An end takes no credit, so only one is kept. */
void inlet_on_end(struct streams *streams, struct peer *peer, const struct header *header,
                  const void *payload, size_t bytes)
{
    struct inlet *inlet = find(streams, peer, header, 0);
    if (inlet && header->tag == -SINEW_ERR_ABORTED) /* which waits for no reader */
        finish(inlet, pipe_failure(inlet->source, header->tag, payload, bytes));
    else if (inlet && !has_all(inlet))
        keep(inlet, (struct record){.kind = RECORD_END, .tag = header->tag, .bytes = bytes},
             payload);
}

int inlet_create(struct streams *streams, struct peer *peer, int source, struct inlet **created)
{
    if (peer && peer->state >= PEER_LEFT) return fail_peer(peer);
    struct inlet *inlet = streams_allocate(streams, sizeof *inlet, 0);
    int result = inlet ? handles_add(&streams->inlets, inlet, &inlet->handle) : SINEW_ERR_MEMORY;
    if (result != SINEW_OK) {
        streams_free(inlet);
        return result;
    }
    inlet->writer.stop = stop;
    inlet->writer.pour = pour;
    inlet->streams = streams;
    inlet->peer = peer;
    inlet->source = source;
    list_init(&inlet->records);
    *created = inlet;
    return SINEW_OK;
}

void inlet_attach(struct inlet *inlet)
{
    if (!inlet->stream) return;
    stream_attach_writer(inlet->stream, &inlet->writer, inlet->is_sole);
    if (inlet->is_single) stream_queue_writer(inlet->stream, &inlet->writer);
}

void inlet_accept(struct inlet *inlet, uint64_t outlet, sinew_type type)
{
    inlet->outlet = outlet;
    inlet->is_connected = true;
    if (!inlet->stream || types_agree(type, inlet->stream->type))
        send_grant(inlet, PACKET_PIPE_GRANT, outlet);
    else
        finish(inlet, fail(SINEW_ERR_MISMATCH,
                           "rank %d streamed items of type %u into a stream of type %u",
                           inlet->source, type, inlet->stream->type));
}

void inlet_adopt(struct inlet *inlet, uint64_t send)
{
    send_grant(inlet, PACKET_PIPE_ADOPT, send);
}

/* Its data may have overtaken this, and even finished the inlet. */
void inlet_on_adopted(struct streams *streams, struct peer *peer, const struct header *header,
                      const void *payload, size_t bytes)
{
    (void)payload, (void)bytes;
    struct inlet *inlet = find(streams, peer, header, 0);
    if (inlet)
        inlet_accept(inlet, header->tag, SINEW_UINT8);
    else
        pipe_send_verdict(streams, peer, header->tag, SINEW_OK);
}

/* What has come is still delivered. */
void inlets_review_peer(struct streams *streams, const struct peer *peer)
{
    for (uint32_t i = 0; peer->state >= PEER_LEFT && i < streams->inlets.count; i++) {
        struct inlet *inlet = streams->inlets.slots[i].object;
        if (!inlet || inlet->peer != peer || has_all(inlet)) continue;
        inlet->is_doomed = true;
        keep(inlet, (struct record){.kind = RECORD_END}, NULL);
    }
}

void inlets_review_abort(struct streams *streams, const sinew_comm *comm)
{
    for (uint32_t i = 0; i < streams->inlets.count; i++) {
        struct inlet *inlet = streams->inlets.slots[i].object;
        if (inlet && inlet->stream && inlet->comm == comm->id)
            finish(inlet, fail_breach(&comm->breach));
    }
}

void inlets_close(struct streams *streams)
{
    for (uint32_t i = 0; i < streams->inlets.count; i++) {
        struct inlet *inlet = streams->inlets.slots[i].object;
        if (inlet && inlet->receive) receive_fail(inlet->receive, SINEW_ERR_PEER);
    }
}
