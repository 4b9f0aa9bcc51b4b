/* The program's own way in and out of a stream. Within its limit, a call takes no lock. */
#include "core/progress.h"
#include "stream/stream.h"
#include "util/clock.h"

/* The operations at the other end get a turn after this part of the ring. */
enum { NUDGES_PER_LAP = 8 };

/* A thread that follows another closely takes from it, at every look, the cache lines that it is
 * writing. So one that has found several steps' worth, but less than this, lets it get ahead. */
#define CLOSE_DISTANCE (32 * KIB)
#define HEAD_START (4 * MICROSECOND)

#define NO_INLINE __attribute__((noinline))

static bool is_close(const sinew_stream *stream, size_t least, size_t found)
{
    return !stream->attached && stream->writing_thread != stream->reading_thread &&
           found / 2 >= max_size(least, stream->item_mask + 1) &&
           found < min_size(CLOSE_DISTANCE, stream->ring.capacity / NUDGES_PER_LAP);
}

static void fall_back(bool *was_close, int timeout_ms)
{
    if (!*was_close || timeout_ms == 0) return;
    *was_close = false;
    for (int64_t end = clock_now() + HEAD_START; clock_now() < end;) cpu_relax();
}

static NO_INLINE int nudge(sinew_stream *stream, uint64_t position, uint64_t *next)
{
    struct context *context = stream->context;
    *next = position + stream->ring.capacity / NUDGES_PER_LAP;
    bool is_attached = atomic_load_explicit(&stream->attached, memory_order_relaxed);
    if (!is_attached && !context_has_sleepers(context)) return SINEW_OK;
    context_enter(context);
    if (is_attached) progress_turn(context);
    context_leave(context);
    return SINEW_OK;
}

struct wish {
    sinew_stream *stream;
    size_t least;
    sinew_span *span;
    int result;
};

static int wait_for(wait_condition *is_granted, struct wish *wish, int timeout_ms, const char *lack)
{
    if (!wish->stream) return fail_no_stream();
    if (!wish->span) return fail(SINEW_ERR_ARGUMENT, "the span is NULL");
    if (progress_check_timeout(timeout_ms) != SINEW_OK) return SINEW_ERR_ARGUMENT;
    struct context *context = wish->stream->context;
    context_enter(context);
    if (!progress_until(context, is_granted, wish, timeout_ms))
        sinew_private_describe("the stream has too little %s yet", lack);
    context_leave(context);
    if (wish->result != SINEW_OK) *wish->span = (sinew_span){0};
    return wish->result;
}

static COLD int fail_amount(const sinew_stream *stream, const char *verb, size_t bytes, size_t most)
{
    if (bytes > most)
        return fail(SINEW_ERR_ARGUMENT, "cannot %s %zu bytes: only %zu are left of the span", verb,
                    bytes, most);
    return fail(SINEW_ERR_ARGUMENT, "cannot %s %zu bytes: the stream's items have %zu each", verb,
                bytes, stream->item_mask + 1);
}

/* A writer other than the program may have passed its limit. */
static inline size_t reserved(const sinew_stream *stream, uint64_t written)
{
    return stream->write_limit > written ? stream->write_limit - written : 0;
}

static inline void describe_room(const sinew_stream *stream, uint64_t written, sinew_span *span)
{
    *span = (sinew_span){.data = ring_at(&stream->ring, written),
                         .bytes = stream->write_limit - written,
                         .tag = SINEW_ANY_TAG,
                         .source = SINEW_ANY_RANK};
}

static bool has_room(void *subject)
{
    struct wish *wish = subject;
    sinew_stream *stream = wish->stream;
    wish->result = stream_check_writable(stream, stream->context, true);
    if (wish->result != SINEW_OK) return true;
    size_t room = stream_room_for_items(stream);
    if (room < max_size(wish->least, 1)) {
        wish->result = SINEW_ERR_TIMEOUT;
        return false;
    }
    stream->write_limit = stream_written(stream) + room;
    stream->writing_thread = __builtin_thread_pointer();
    stream->writer_is_close = is_close(stream, wish->least, room);
    describe_room(stream, stream_written(stream), wish->span);
    return true;
}

static NO_INLINE int await_room(sinew_stream *stream, size_t least, sinew_span *span,
                                int timeout_ms)
{
    if (stream && least > stream->ring.capacity)
        return fail(SINEW_ERR_ARGUMENT, "cannot reserve %zu bytes of a stream that holds %zu",
                    least, stream->ring.capacity);
    if (stream) fall_back(&stream->writer_is_close, timeout_ms);
    return wait_for(has_room, &(struct wish){stream, least, span, SINEW_OK}, timeout_ms, "room");
}

int sinew_stream_reserve(sinew_stream *stream, size_t least, sinew_span *span, int timeout_ms)
{
    if (unlikely(!stream || !span)) return await_room(stream, least, span, timeout_ms);
    uint64_t written = atomic_load_explicit(&stream->written, memory_order_relaxed);
    if (unlikely(reserved(stream, written) < max_size(least, 1)))
        return await_room(stream, least, span, timeout_ms);
    describe_room(stream, written, span);
    return SINEW_OK;
}

int sinew_stream_commit(sinew_stream *stream, size_t bytes)
{
    if (unlikely(!stream)) return fail_no_stream();
    uint64_t written = atomic_load_explicit(&stream->written, memory_order_relaxed);
    if (unlikely(bytes > reserved(stream, written) || bytes & stream->item_mask))
        return fail_amount(stream, "commit", bytes, reserved(stream, written));
    if (unlikely(!bytes)) return nudge(stream, written, &stream->next_push);
    written += bytes;
    /* Release: a reader that sees the position sees the bytes. */
    atomic_store_explicit(&stream->written, written, memory_order_release);
    if (unlikely(written >= stream->next_push || context_has_sleepers(stream->context)))
        return nudge(stream, written, &stream->next_push);
    return SINEW_OK;
}

static inline size_t peeked(const sinew_stream *stream, uint64_t read)
{
    return stream->read_limit > read ? stream->read_limit - read : 0;
}

static bool has_data(void *subject)
{
    struct wish *wish = subject;
    sinew_stream *stream = wish->stream;
    wish->result = stream_check_readable(stream, stream->context);
    if (wish->result == SINEW_OK) wish->result = stream_view(stream, wish->least, wish->span);
    if (wish->result == SINEW_OK) {
        stream->origin = *wish->span;
        stream->read_limit = stream_read(stream) + wish->span->bytes;
        stream->reading_thread = __builtin_thread_pointer();
        stream->reader_is_close = wish->span->source == SINEW_ANY_RANK && stream->writing_thread &&
                                  is_close(stream, wish->least, wish->span->bytes);
    }
    return wish->result != SINEW_ERR_TIMEOUT;
}

static NO_INLINE int await_data(sinew_stream *stream, size_t least, sinew_span *span,
                                int timeout_ms)
{
    if (stream) fall_back(&stream->reader_is_close, timeout_ms);
    return wait_for(has_data, &(struct wish){stream, least, span, SINEW_OK}, timeout_ms, "data");
}

int sinew_stream_peek(sinew_stream *stream, size_t least, sinew_span *span, int timeout_ms)
{
    if (unlikely(!stream || !span)) return await_data(stream, least, span, timeout_ms);
    uint64_t read = atomic_load_explicit(&stream->read, memory_order_relaxed);
    if (unlikely(peeked(stream, read) < max_size(least, 1)))
        return await_data(stream, least, span, timeout_ms);
    *span = stream->origin;
    span->data = ring_at(&stream->ring, read);
    span->bytes = stream->read_limit - read;
    return SINEW_OK;
}

static NO_INLINE void pass_message(sinew_stream *stream, size_t bytes)
{
    context_enter(stream->context);
    stream_consume(stream, bytes, true);
    stream->origin.is_last = false;
    context_leave(stream->context);
}

int sinew_stream_release(sinew_stream *stream, size_t bytes)
{
    if (unlikely(!stream)) return fail_no_stream();
    uint64_t read = atomic_load_explicit(&stream->read, memory_order_relaxed);
    if (unlikely(bytes > peeked(stream, read) || bytes & stream->item_mask))
        return fail_amount(stream, "release", bytes, peeked(stream, read));
    read += bytes;
    if (unlikely(read == stream->read_limit && stream->origin.is_last))
        pass_message(stream, bytes);
    else if (likely(bytes)) /* release: these bytes have been read before they are written again */
        atomic_store_explicit(&stream->read, read, memory_order_release);
    if (unlikely(read >= stream->next_pull || context_has_sleepers(stream->context)))
        return nudge(stream, read, &stream->next_pull);
    return SINEW_OK;
}
