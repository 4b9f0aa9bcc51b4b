#include "stream/stream.h"

#include "coll/kernels.h"

#define DEFAULT_CAPACITY (1 * MIB)
#define CAPACITY_MAX (1024 * MIB)

/* A step stops after this much, so that the reader finds it still in the cache. */
#define POUR_PER_STEP (128 * KIB)

enum { BYTES_PER_MARK = 256, MARKS_MIN = 64 };

static void wake(sinew_stream *stream)
{
    stream->needs_review = true;
    task_wake(stream->context, &stream->task);
}

void stream_fail(sinew_stream *stream, int result)
{
    fault_keep(&stream->fault, result);
    wake(stream);
}

void stream_end(sinew_stream *stream)
{
    stream->is_ended = true;
    stream->write_limit = stream_written(stream);
    wake(stream);
}

static bool has_no_reader(const sinew_stream *stream)
{
    return stream->is_freed && stream->reader == READER_PROGRAM;
}

/* Stops the writers that have no more to do. */
static void review(sinew_stream *stream)
{
    stream->needs_review = false;
    if (has_no_reader(stream) && stream->writer_count)
        fault_keep(&stream->fault, fail(SINEW_ERR_PEER, "the stream was freed before its end"));
    if (stream->fault.code == SINEW_OK && !stream->is_ended) return;
    list_for_each (item, &stream->writers) {
        struct writer *writer = container_of(item, struct writer, link);
        bool is_due =
            writer->lasts_until_end || (writer->awaits_taps && list_empty(&stream->relays));
        if (writer->stop && (is_due || stream->fault.code != SINEW_OK))
            writer->stop(writer, fault_raise(&stream->fault));
    }
}

static void destroy(sinew_stream *stream)
{
    list_remove(&stream->task.link);
    list_remove(&stream->link);
    ring_unmap(&stream->ring, &stream->context->memory);
    streams_free(stream->marks);
    streams_free(stream);
}

static bool step(struct task *task)
{
    sinew_stream *stream = container_of(task, sinew_stream, task);
    size_t poured = 0;
    for (size_t bytes = 1; bytes && poured < POUR_PER_STEP && !list_empty(&stream->turns);) {
        struct writer *writer = list_first(&stream->turns, struct writer, turn);
        poured += bytes = writer->pour(writer);
    }
    unsigned attached = stream->attached;
    if (stream->needs_review) review(stream);
    bool moved = poured || attached != stream->attached;
    if (stream->is_freed && !stream->attached)
        destroy(stream);
    else if (!moved && list_empty(&stream->turns))
        list_leave(&task->link);
    return moved;
}

static int create(struct context *context, sinew_type type, size_t item_bytes, size_t capacity,
                  sinew_stream **created)
{
    sinew_stream *stream = streams_allocate(context->streams, sizeof *stream, 0);
    if (!stream) return SINEW_ERR_MEMORY;
    int result = ring_map(&stream->ring, &context->memory, capacity);
    if (result != SINEW_OK) {
        streams_free(stream);
        return result;
    }
    stream->context = context;
    stream->type = type;
    stream->item_mask = item_bytes - 1;
    task_init(&stream->task, step);
    list_init(&stream->cursors);
    list_init(&stream->relays);
    list_init(&stream->writers);
    list_init(&stream->turns);
    list_append(&context->streams->all, &stream->link);
    *created = stream;
    return SINEW_OK;
}

int sinew_stream_create(sinew_comm *comm, sinew_type type, size_t capacity, sinew_stream **stream)
{
    if (!stream) return fail(SINEW_ERR_ARGUMENT, "the pointer that is to get the stream is NULL");
    *stream = NULL;
    if (!comm) return fail_no_comm();
    if (capacity > CAPACITY_MAX)
        return fail(SINEW_ERR_ARGUMENT, "a stream cannot hold %zu bytes: the most is %zu", capacity,
                    CAPACITY_MAX);
    size_t item_bytes = type < KERNEL_TYPES ? kernel_element_bytes[type] : 0;
    if (!item_bytes)
        return fail(SINEW_ERR_ARGUMENT, "%u is not a built-in type: use SINEW_UINT8 for others",
                    type);
    context_enter(comm->context);
    int result =
        create(comm->context, type, item_bytes, capacity ? capacity : DEFAULT_CAPACITY, stream);
    context_leave(comm->context);
    return result;
}

int sinew_stream_end(sinew_stream *stream)
{
    if (!stream) return fail_no_stream();
    context_enter(stream->context);
    stream_end(stream);
    review(stream);
    context_leave(stream->context);
    return SINEW_OK;
}

int sinew_stream_free(sinew_stream *stream)
{
    if (!stream) return SINEW_OK;
    struct context *context = stream->context;
    context_enter(context);
    if (!stream->is_ended && !stream->writer_count)
        stream_fail(stream, fail(SINEW_ERR_PEER, "the stream was freed before its end"));
    stream->is_freed = true;
    stream_end(stream);
    review(stream);
    if (!stream->attached) destroy(stream);
    context_leave(context);
    return SINEW_OK;
}

/* ---- Writing --------------------------------------------------------------------------------- */

static int check_context(const sinew_stream *stream, const struct context *context)
{
    if (!stream) return fail_no_stream();
    if (stream->context == context) return SINEW_OK;
    return fail(SINEW_ERR_ARGUMENT, "the stream belongs to another context");
}

int stream_check_writable(sinew_stream *stream, const struct context *context, bool alone)
{
    int result = check_context(stream, context);
    if (result == SINEW_OK) result = fault_raise(&stream->fault);
    if (result != SINEW_OK) return result;
    if (stream->is_ended) return fail(SINEW_ERR_ARGUMENT, "the stream has been ended");
    if (stream->has_sole_writer || (alone && stream->writer_count))
        return fail(SINEW_ERR_ARGUMENT, "another operation is writing to the stream");
    return SINEW_OK;
}

void stream_attach_writer(sinew_stream *stream, struct writer *writer, bool alone)
{
    list_init(&writer->turn);
    list_append(&stream->writers, &writer->link);
    stream->attached++;
    stream->writer_count++;
    stream->has_sole_writer |= alone;
    stream->write_limit = stream_written(stream);
}

static void discount(sinew_stream *stream, struct writer *writer)
{
    list_leave(&writer->turn);
    if (!writer->awaits_taps && --stream->writer_count == 0) stream->has_sole_writer = false;
    stream->write_limit = stream_written(stream);
    wake(stream);
}

void stream_detach_writer(sinew_stream *stream, struct writer *writer)
{
    discount(stream, writer);
    list_remove(&writer->link);
    stream->attached--;
}

void stream_await_taps(sinew_stream *stream, struct writer *writer)
{
    discount(stream, writer);
    writer->awaits_taps = true;
}

void stream_queue_writer(sinew_stream *stream, struct writer *writer)
{
    if (list_empty(&writer->turn)) list_append(&stream->turns, &writer->turn);
    task_wake(stream->context, &stream->task);
}

static uint64_t slowest_of(const struct list *cursors, uint64_t slowest)
{
    list_for_each (item, cursors)
        slowest = min_size(slowest, container_of(item, struct cursor, link)->position);
    return slowest;
}

size_t stream_room(const sinew_stream *stream)
{
    uint64_t oldest = slowest_of(&stream->relays, stream_read(stream));
    return stream->ring.capacity - (stream_written(stream) - oldest);
}

int stream_prepare_marks(sinew_stream *stream)
{
    if (stream->marks) return SINEW_OK;
    size_t count = max_size(stream->ring.capacity / BYTES_PER_MARK, MARKS_MIN);
    stream->marks = streams_allocate(stream->context->streams, 0, count * sizeof *stream->marks);
    stream->mark_mask = count - 1;
    return stream->marks ? SINEW_OK : SINEW_ERR_MEMORY;
}

static struct mark *mark_at(const sinew_stream *stream, uint64_t index)
{
    return &stream->marks[index & stream->mark_mask];
}

bool stream_begin_message(sinew_stream *stream, int source, uint64_t tag)
{
    if (stream->marks_made - stream->marks_read > stream->mark_mask) {
        if (stream->reader < READER_OF_BYTES) return false;
        stream->marks_read++;
    }
    *mark_at(stream, stream->marks_made++) =
        (struct mark){stream_written(stream), NEVER_REACHED, tag, source};
    return true;
}

void stream_finish_message(sinew_stream *stream)
{
    mark_at(stream, stream->marks_made - 1)->end = stream_written(stream);
}

/* ---- Reading --------------------------------------------------------------------------------- */

int stream_check_readable(const sinew_stream *stream, const struct context *context)
{
    int result = check_context(stream, context);
    if (result != SINEW_OK || stream->reader == READER_PROGRAM) return result;
    return fail(SINEW_ERR_ARGUMENT, "another operation is reading from the stream");
}

static void set_reader(sinew_stream *stream, enum stream_reader reader)
{
    stream->reader = reader;
    stream->read_limit = stream_read(stream);
    stream->origin.is_last = false;
}

void stream_attach_reader(sinew_stream *stream, enum stream_reader reader)
{
    set_reader(stream, reader);
    stream->attached++;
}

void stream_detach_reader(sinew_stream *stream)
{
    set_reader(stream, READER_PROGRAM);
    stream->attached--;
    wake(stream);
}

void stream_attach_cursor(sinew_stream *stream, struct cursor *cursor, bool beside_reader)
{
    if (!beside_reader) set_reader(stream, READER_TAPS);
    cursor->position = beside_reader ? stream_written(stream) : stream_read(stream);
    cursor->is_relay = beside_reader;
    list_append(beside_reader ? &stream->relays : &stream->cursors, &cursor->link);
    stream->attached++;
}

void stream_move_cursor(sinew_stream *stream, struct cursor *cursor, uint64_t position)
{
    if (cursor->position == position) return;
    cursor->position = position;
    if (!cursor->is_relay) stream_skip_to(stream, slowest_of(&stream->cursors, position));
}

void stream_detach_cursor(sinew_stream *stream, struct cursor *cursor)
{
    list_remove(&cursor->link);
    if (!cursor->is_relay) {
        bool was_last = list_empty(&stream->cursors);
        stream_skip_to(stream,
                       was_last ? cursor->position : slowest_of(&stream->cursors, NEVER_REACHED));
        if (was_last) set_reader(stream, READER_PROGRAM);
    }
    stream->attached--;
    review(stream);
    wake(stream);
}

int stream_view(sinew_stream *stream, size_t least, sinew_span *span)
{
    uint64_t read = stream_read(stream);
    uint64_t limit = stream_written(stream);
    bool is_bounded = false; /* waiting would not lengthen it */
    *span = (sinew_span){
        .data = ring_at(&stream->ring, read), .tag = SINEW_ANY_TAG, .source = SINEW_ANY_RANK};
    if (stream->marks_read != stream->marks_made) {
        const struct mark *mark = mark_at(stream, stream->marks_read);
        if (read < mark->start) {
            limit = mark->start;
            is_bounded = true;
        } else {
            limit = min_size(limit, mark->end);
            span->tag = mark->tag;
            span->source = mark->source;
            span->is_last = is_bounded = mark->end != NEVER_REACHED;
        }
    }
    span->bytes = (limit - read) & ~stream->item_mask;
    if (is_bounded || span->bytes >= min_size(max_size(least, 1), stream->ring.capacity))
        return SINEW_OK;
    if (stream->fault.code != SINEW_OK) return fault_raise(&stream->fault);
    span->is_end = !span->bytes;
    return stream_is_complete(stream) ? SINEW_OK : SINEW_ERR_TIMEOUT;
}

void stream_consume(sinew_stream *stream, size_t bytes, bool reaches_last)
{
    atomic_store_explicit(&stream->read, stream_read(stream) + bytes, memory_order_release);
    stream->marks_read += reaches_last;
}

void stream_skip_to(sinew_stream *stream, uint64_t position)
{
    atomic_store_explicit(&stream->read, position, memory_order_release);
    stream->read_limit = position;
    while (stream->marks_read != stream->marks_made &&
           mark_at(stream, stream->marks_read)->end <= position)
        stream->marks_read++;
}
