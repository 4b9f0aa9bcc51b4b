#include "stream/tap.h"

#include <inttypes.h>

static struct tap *tap_of(struct outlet *outlet)
{
    return container_of(outlet, struct tap, outlet);
}

/* Whether the whole message is in the ring, or may yet be. */
static int check(const struct tap *tap, uint64_t written)
{
    const sinew_stream *stream = tap->stream;
    if (written >= tap->end) return SINEW_OK;
    if (tap->end == NEVER_REACHED || !stream_is_complete(stream))
        return fault_raise(&stream->fault);
    return fail(SINEW_ERR_MISMATCH,
                "the stream ended after %" PRIu64 " of the %" PRIu64 " bytes to be sent",
                written - tap->start, tap->end - tap->start);
}

static int supply(struct outlet *outlet, struct piece *piece)
{
    const struct tap *tap = tap_of(outlet);
    const struct stream_ring *ring = &tap->stream->ring;
    uint64_t written = stream_written(tap->stream);
    int result = check(tap, written);
    if (result != SINEW_OK) return result;

    uint64_t position = tap->start + outlet->sent;
    uint64_t end = stream_is_complete(tap->stream) ? min_size(written, tap->end) : tap->end;
    size_t bytes = min_size(min_size(written, end) - position, ring_before_wrap(ring, position));
    bytes = min_size(bytes, ring->capacity / 4);
    *piece = (struct piece){ring_for_transfer(ring, position, bytes), bytes, tap->tag,
                            position + bytes == end};
    return bytes || piece->is_last ? SUPPLY_PIECE : SUPPLY_LATER;
}

static void report(struct tap *tap, int result)
{
    void (*once)(void *, int) = tap->report;
    tap->report = NULL;
    if (once) once(tap->user, result);
}

static void advance(struct outlet *outlet, bool ends)
{
    (void)ends;
    struct tap *tap = tap_of(outlet);
    stream_move_cursor(tap->stream, &tap->cursor, tap->start + outlet_freed(outlet));
    /* A circuit's tap is soon accepted, and its flow must open it first. An offer may never be. */
    if (!outlet->is_accepted && !tap->route) return;
    if (!tap->report || (tap->stream->fault.code == SINEW_OK && !tap->stream->is_ended)) return;
    int result = check(tap, stream_written(tap->stream));
    if (result != SINEW_OK) report(tap, result);
}

static void finish(struct outlet *outlet, int result)
{
    struct tap *tap = tap_of(outlet);
    stream_fail(tap->stream, result);
    stream_detach_cursor(tap->stream, &tap->cursor);
    report(tap, fault_raise(&outlet->fault));
    streams_free(tap);
}

static const struct outlet_kind kind = {supply, advance, finish, .is_single = true,
                                        .is_polled = true};

int tap_create(sinew_comm *comm, int to, sinew_stream *stream, size_t bytes, bool beside_reader,
               struct tap **created)
{
    struct tap *tap = streams_allocate(comm->context->streams, sizeof *tap, 0);
    int result = tap ? outlet_init_to(&tap->outlet, &kind, comm, to) : SINEW_ERR_MEMORY;
    if (result != SINEW_OK) {
        streams_free(tap);
        return result;
    }
    tap->stream = stream;
    stream_attach_cursor(stream, &tap->cursor, beside_reader);
    tap->start = tap->cursor.position;
    tap->end = bytes == SINEW_UNTIL_END ? NEVER_REACHED : tap->start + bytes;
    *created = tap;
    return SINEW_OK;
}
