/* A stream: a ring, and whatever writes to it and reads from it.
 *
 * Positions count bytes from its creation. The program's own writer and reader each work up to a
 * limit that they last learnt under the lock, and publish their position without it. Everything
 * here needs the lock. */
#pragma once

#include "stream/ring.h"
#include "stream/state.h"

#define NEVER_REACHED UINT64_MAX

/* Where a message lies in the ring. */
struct mark {
    uint64_t start;
    uint64_t end; /* NEVER_REACHED until it is whole */
    uint64_t tag;
    int source;
};

/* An operation that delivers into a stream, or may yet. The stream does not end before it. */
struct writer {
    struct list link;
    struct list turn;     /* empty unless it has something for the ring, or is inside a message */
    bool lasts_until_end; /* it is stopped by sinew_stream_end() */
    bool awaits_taps;     /* it has finished, and is stopped once the relays have too */
    /* Must detach it. NULL for one that watches the stream's fault itself. */
    void (*stop)(struct writer *writer, int result);
    /* In its turn, moves something into the ring. Returns roughly how many bytes, 0 for nothing. */
    size_t (*pour)(struct writer *writer);
};

/* Holds the ring's bytes from `position` on for an outlet, which is one reader of several. */
struct cursor {
    struct list link;
    uint64_t position;
    bool is_relay; /* it is beside the stream's reader, which still gets every byte */
};

/* From READER_OF_BYTES on, it ignores where messages begin and end. */
enum stream_reader { READER_PROGRAM, READER_KERNEL, READER_OF_BYTES, READER_TAPS };

/* The padding keeps what two threads write at every call out of each other's cache lines. */
struct sinew_stream {
    struct stream_ring ring;
    size_t item_mask;
    struct context *context;
    atomic_uint attached; /* operations at either end */

    char before_writer[2 * CACHE_LINE];
    _Atomic uint64_t written;
    uint64_t write_limit;
    uint64_t next_push;
    bool writer_is_close; /* behind a reader that is another thread */

    char before_reader[2 * CACHE_LINE];
    _Atomic uint64_t read;
    uint64_t read_limit;
    uint64_t next_pull;
    bool reader_is_close;
    sinew_span origin; /* of the bytes up to the limit: source, tag and is_last */

    char before_rest[2 * CACHE_LINE];
    struct task task;
    struct list link;
    sinew_type type;
    enum stream_reader reader;
    void *writing_thread; /* the last that reserved, and the last that peeked */
    void *reading_thread;
    struct list cursors; /* those that together are the reader */
    struct list relays;  /* the others */
    struct list writers;
    struct list turns;
    unsigned writer_count;
    bool has_sole_writer;
    bool is_ended; /* no writer may be added */
    bool is_freed;
    bool needs_review;
    struct mark *marks;
    size_t mark_mask;
    uint64_t marks_made;
    uint64_t marks_read;
    struct fault fault;
};

#define fail_no_stream() fail(SINEW_ERR_ARGUMENT, "the stream is NULL")

/* Acquire, for both: the other end has finished with the bytes that its position covers. */
static inline uint64_t stream_written(const sinew_stream *stream)
{
    return atomic_load_explicit(&stream->written, memory_order_acquire);
}

static inline uint64_t stream_read(const sinew_stream *stream)
{
    return atomic_load_explicit(&stream->read, memory_order_acquire);
}

static inline void stream_produce(sinew_stream *stream, size_t bytes)
{
    uint64_t written = atomic_load_explicit(&stream->written, memory_order_relaxed);
    atomic_store_explicit(&stream->written, written + bytes, memory_order_release);
}

/* Nothing more will be written, and nothing is amiss. */
static inline bool stream_is_complete(const sinew_stream *stream)
{
    return stream->is_ended && !stream->writer_count && stream->fault.code == SINEW_OK;
}

/* A stream of bytes goes with any other. */
static inline bool types_agree(sinew_type one, sinew_type other)
{
    return one == other || one == SINEW_UINT8 || other == SINEW_UINT8;
}

/* Writers stop, and readers get `result` after what is in the ring. SINEW_OK changes nothing. */
void stream_fail(sinew_stream *stream, int result);
void stream_end(sinew_stream *stream);

/* ---- Writing --------------------------------------------------------------------------------- */

/* Whether an operation in `context` may attach. `alone` excludes any other writer. */
int stream_check_writable(sinew_stream *stream, const struct context *context, bool alone);
void stream_attach_writer(sinew_stream *stream, struct writer *writer, bool alone);
void stream_detach_writer(sinew_stream *stream, struct writer *writer);
void stream_await_taps(sinew_stream *stream, struct writer *writer);

/* Gives it a place in the round, unless it has one. */
void stream_queue_writer(sinew_stream *stream, struct writer *writer);

size_t stream_room(const sinew_stream *stream);

/* An outlet may have stopped inside an item. */
static inline size_t stream_room_for_items(const sinew_stream *stream)
{
    return stream_room(stream) & ~stream->item_mask;
}

/* Before the first message. */
int stream_prepare_marks(sinew_stream *stream);

/* False if too many messages are waiting to be read. */
bool stream_begin_message(sinew_stream *stream, int source, uint64_t tag);
void stream_finish_message(sinew_stream *stream);

/* ---- Reading --------------------------------------------------------------------------------- */

int stream_check_readable(const sinew_stream *stream, const struct context *context);
void stream_attach_reader(sinew_stream *stream, enum stream_reader reader);
void stream_detach_reader(sinew_stream *stream);

void stream_attach_cursor(sinew_stream *stream, struct cursor *cursor, bool beside_reader);
void stream_move_cursor(sinew_stream *stream, struct cursor *cursor, uint64_t position);
void stream_detach_cursor(sinew_stream *stream, struct cursor *cursor);

/* As sinew_stream_peek(), but SINEW_ERR_TIMEOUT has no description. */
int stream_view(sinew_stream *stream, size_t least, sinew_span *span);

/* Consumes part of a view. */
void stream_consume(sinew_stream *stream, size_t bytes, bool reaches_last);

/* Consumes up to `position`, whatever messages lie before it. */
void stream_skip_to(sinew_stream *stream, uint64_t position);
