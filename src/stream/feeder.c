/* Feeds an ordinary collective in chunks, straight from and into the streams' rings.
 *
 * The ranks vote, in a small allreduce, on the next chunk's length, on how many such chunks all are
 * ready for, and on whether any has failed. So they find a stream's end together, and none starts a
 * chunk that another cannot. Only the last is short, so a reduction's bits never depend on timing.
 *
 * An opening vote compares the ranks' arguments. If all are ready for the whole of a call that is a
 * single chunk, it stands for that chunk's vote too.
 */
#include "coll/hold.h"
#include "core/stall.h"
#include "stream/chunk.h"

/* Each is combined by its maximum. A rank that abstains has 0 for both `value` and `complement`. */
struct ballot {
    uint64_t failure; /* minus the code, and then the rank */
    uint64_t value;
    uint64_t complement;
    uint64_t limit_complement; /* first on the units in a chunk, and later on the chunks */
    uint64_t whole; /* in the opening vote: the count, if that is one chunk and is ready; else 0 */
    uint64_t whole_complement;
};

/* After a failure, a rank still goes through the chunks that were agreed. */
enum { CHUNKS_PER_VOTE = 64 };

enum phase { QUEUED, OPENING, PREPARING, VOTING, MOVING, FINISHED };

struct feeder {
    struct task task;
    struct hold hold;
    struct writer writer;
    struct streams *streams;
    sinew_comm *comm; /* NULL for a combination, which involves no other rank */
    struct errand *errand;
    struct series series;
    enum phase phase;
    sinew_request *posted;
    struct ballot ballot;
    size_t done; /* units */
    size_t moving;
    size_t agreed; /* chunks, besides the one that is moving */
    struct fault fault;
    max_align_t extra[];
};

static void post_vote(struct feeder *feeder, uint64_t value, bool abstains, size_t limit,
                      size_t whole)
{
    int code = feeder->fault.code;
    feeder->ballot = (struct ballot){code ? (uint64_t)-code << 32 | feeder->comm->rank : 0,
                                     abstains ? 0 : value,
                                     abstains ? 0 : ~value,
                                     ~limit,
                                     whole,
                                     ~whole};
    hold_begin_posting(feeder->streams->context);
    int result = sinew_allreduce(feeder->comm, SINEW_IN_PLACE, &feeder->ballot,
                                 sizeof feeder->ballot / sizeof(uint64_t), SINEW_UINT64, SINEW_MAX,
                                 &feeder->posted);
    hold_end_posting(feeder->streams->context);
    fault_keep(&feeder->fault, result);
}

static int count_votes(const struct feeder *feeder)
{
    const struct ballot *ballot = &feeder->ballot;
    if (ballot->failure)
        return fail(-(int)(ballot->failure >> 32),
                    "the streamed collective failed on rank %u, whose error says why",
                    (uint32_t)ballot->failure);
    if (ballot->value == ~ballot->complement || !(ballot->value | ballot->complement))
        return SINEW_OK;
    if (feeder->phase == OPENING)
        return fail(SINEW_ERR_MISMATCH, "the ranks describe the streamed collective differently");
    return fail(SINEW_ERR_MISMATCH,
                "one rank's data ends after %zu elements or rounds, but another's goes on",
                feeder->done + (size_t)~ballot->complement);
}

/* Lowers `*units` at the end of the input. SINEW_ERR_TIMEOUT if it has to wait. */
static int check_input(const struct feeder *feeder, size_t *units)
{
    const sinew_stream *in = feeder->series.call.in;
    size_t unit = feeder->series.in_unit;
    size_t bytes = in ? stream_written(in) - stream_read(in) : SIZE_MAX;
    if (bytes >= *units * unit) return SINEW_OK;
    if (in->fault.code != SINEW_OK) return fault_raise(&in->fault);
    if (!stream_is_complete(in)) return SINEW_ERR_TIMEOUT;
    *units = bytes / unit;
    if (feeder->series.call.count == SINEW_UNTIL_END && bytes % unit == 0) return SINEW_OK;
    return fail(SINEW_ERR_MISMATCH, "the input stream ended too soon, after %zu bytes",
                feeder->done * unit + bytes);
}

static int check_items(const sinew_stream *stream, size_t bytes)
{
    if (!stream || !(bytes & stream->item_mask)) return SINEW_OK;
    return fail(SINEW_ERR_MISMATCH, "the collective's data ends inside an item of its stream");
}

static int check_ends(const struct feeder *feeder, size_t *units)
{
    const sinew_stream *out = feeder->series.call.out;
    if (out && out->fault.code != SINEW_OK) return fault_raise(&out->fault);
    int result = check_input(feeder, units);
    if (result == SINEW_OK)
        result = check_items(feeder->series.call.in, *units * feeder->series.in_unit);
    if (result == SINEW_OK && out && stream_room(out) < *units * feeder->series.out_unit)
        result = SINEW_ERR_TIMEOUT;
    if (result != SINEW_ERR_TIMEOUT) return result;
    if (feeder->comm && feeder->comm->breach.code) return fail_breach(&feeder->comm->breach);
    if (!feeder->streams->is_winding_down) return result;
    return fail(SINEW_ERR_PEER, "sinew_finalize was called before the streams' end");
}

static void post_chunk(struct feeder *feeder, size_t units)
{
    const struct series *series = &feeder->series;
    const sinew_streamed_call *call = &series->call;
    const char *in = NULL;
    char *out = NULL;
    if (series->in_unit)
        in = call->in ? ring_for_transfer(&call->in->ring, stream_read(call->in),
                                          units * series->in_unit)
                      : (const char *)call->send + feeder->done * series->in_unit;
    if (series->out_unit)
        out = call->out ? ring_for_transfer(&call->out->ring, stream_written(call->out),
                                            units * series->out_unit)
                        : (char *)call->recv + feeder->done * series->out_unit;
    feeder->moving = units;
    feeder->phase = units ? MOVING : FINISHED;
    if (units && feeder->comm) {
        hold_begin_posting(feeder->streams->context);
        fault_keep(&feeder->fault,
                   series_post(series, feeder->comm, in, out, units, &feeder->posted));
        hold_end_posting(feeder->streams->context);
    } else if (units) {
        reduction_apply(&series->reduction, out, in,
                        (const char *)call->operand + feeder->done * series->in_unit, units);
    }
}

/* At least 1, because check_ends() has passed. */
static size_t chunks_ready(const struct feeder *feeder)
{
    const struct series *series = &feeder->series;
    const sinew_stream *in = series->call.in, *out = series->call.out;
    size_t units = series->call.count - feeder->done;
    if (in && series->in_unit)
        units = min_size(units, (stream_written(in) - stream_read(in)) / series->in_unit);
    if (out && series->out_unit) units = min_size(units, stream_room(out) / series->out_unit);
    return max_size(units / series->chunk, 1);
}

/* False if it has to wait for a stream. */
static bool prepare(struct feeder *feeder)
{
    const struct series *series = &feeder->series;
    size_t units = min_size(series->chunk, series->call.count - feeder->done);
    int result = feeder->fault.code == SINEW_OK ? check_ends(feeder, &units) : SINEW_OK;
    if (result == SINEW_ERR_TIMEOUT) return false;
    fault_keep(&feeder->fault, result);
    feeder->phase = VOTING;
    if (feeder->comm)
        post_vote(feeder, units, !series->in_unit && series->call.count == SINEW_UNTIL_END,
                  chunks_ready(feeder), 0);
    else
        post_chunk(feeder, feeder->fault.code == SINEW_OK ? units : 0);
    return true;
}

/* The input moves on even after a failure, because the other ranks publish the agreed chunks. */
static void publish_chunk(struct feeder *feeder)
{
    sinew_stream *in = feeder->series.call.in, *out = feeder->series.call.out;
    size_t taken = feeder->moving * feeder->series.in_unit;
    size_t given = feeder->moving * feeder->series.out_unit;
    fault_keep(&feeder->fault, check_items(out, given));
    if (in) stream_skip_to(in, stream_read(in) + taken);
    if (out && feeder->fault.code == SINEW_OK) stream_produce(out, given);
    feeder->done += feeder->moving;
}

static void follow_vote(struct feeder *feeder)
{
    size_t limit = ~feeder->ballot.limit_complement;
    if (feeder->fault.code == SINEW_OK) fault_keep(&feeder->fault, count_votes(feeder));
    if (feeder->fault.code != SINEW_OK) {
        feeder->phase = FINISHED;
    } else if (feeder->phase == OPENING) {
        feeder->series.chunk = limit;
        feeder->phase = PREPARING;
        size_t whole = feeder->ballot.whole;
        if (whole && whole == ~feeder->ballot.whole_complement) post_chunk(feeder, whole);
    } else {
        feeder->agreed = min_size(limit, CHUNKS_PER_VOTE) - 1;
        post_chunk(feeder, feeder->ballot.value);
    }
}

static size_t whole_if_ready(const struct feeder *feeder)
{
    size_t units = feeder->series.call.count;
    bool is_ready = units <= feeder->series.chunk && check_ends(feeder, &units) == SINEW_OK;
    return is_ready ? units : 0;
}

/* With nothing posted. A chunk's failure may be this rank's alone, so it goes into another vote. */
static bool advance(struct feeder *feeder)
{
    if (feeder->phase == QUEUED) {
        if (!hold_is_first(&feeder->hold)) return false;
        feeder->phase = OPENING;
        post_vote(feeder, feeder->series.digest, false, feeder->series.chunk,
                  whole_if_ready(feeder));
    } else if (feeder->phase == PREPARING) {
        return prepare(feeder);
    } else if (feeder->phase == MOVING) {
        publish_chunk(feeder);
        feeder->phase = PREPARING;
        if (feeder->agreed) {
            feeder->agreed--;
            post_chunk(feeder, feeder->moving);
        }
    } else {
        follow_vote(feeder);
    }
    return true;
}

static void finish(struct feeder *feeder)
{
    const sinew_streamed_call *call = &feeder->series.call;
    if (call->in) {
        stream_fail(call->in, fault_raise(&feeder->fault));
        stream_detach_reader(call->in);
    }
    if (call->out) {
        stream_fail(call->out, fault_raise(&feeder->fault));
        if (call->count == SINEW_UNTIL_END) stream_end(call->out);
        stream_detach_writer(call->out, &feeder->writer);
    }
    errand_release(feeder->errand, fault_raise(&feeder->fault));
    if (feeder->comm) hold_release(&feeder->hold);
    list_remove(&feeder->task.link);
    streams_free(feeder);
}

static bool step(struct task *task)
{
    struct feeder *feeder = container_of(task, struct feeder, task);
    if (feeder->posted) {
        if (!feeder->posted->done) return false;
        fault_keep(&feeder->fault, request_reap(feeder->posted));
        feeder->posted = NULL;
    }
    if (!advance(feeder)) return false;
    if (feeder->phase == PREPARING) prepare(feeder);
    if (feeder->phase == FINISHED) finish(feeder);
    return true;
}

static void explain(const sinew_request *request)
{
    const struct feeder *feeder = errand_subject(request);
    const struct series *series = &feeder->series;
    size_t units = min_size(series->chunk, series->call.count - feeder->done);
    if (feeder->phase == QUEUED) {
        sinew_private_describe("a streamed collective waits for an earlier one");
    } else if (feeder->phase != PREPARING) {
        stall_explain(feeder->posted);
        sinew_private_describe("a streamed collective waits for other ranks or their streams: %s",
                               sinew_last_error());
    } else if (check_input(feeder, &units) == SINEW_ERR_TIMEOUT) {
        sinew_private_describe("a streamed collective waits for %zu bytes of input, or its end",
                               units * series->in_unit);
    } else {
        sinew_private_describe("a streamed collective waits for room for %zu bytes of output",
                               units * series->out_unit);
    }
}

static int start(sinew_comm *comm, struct series *series, sinew_request **request)
{
    static const struct request_ops ops = {.explain = explain};
    struct context *context = comm->context;
    sinew_streamed_call *call = &series->call;
    /* The output may have failed at any time, and the other ranks must still hear of that. */
    const sinew_stream *out = call->out;
    bool has_failed = out && out->context == context && out->fault.code != SINEW_OK;
    if (has_failed) call->out = NULL;
    int result = call->in ? stream_check_readable(call->in, context) : SINEW_OK;
    if (result == SINEW_OK && call->out) result = stream_check_writable(call->out, context, true);
    if (result != SINEW_OK) return result;
    struct feeder *feeder =
        streams_allocate(context->streams, sizeof *feeder, series_extra_bytes(series, comm->size));
    struct errand *started = feeder ? errand_create(context->streams) : NULL;
    if (!started) {
        streams_free(feeder);
        return SINEW_ERR_MEMORY;
    }
    feeder->streams = context->streams;
    feeder->comm = call->kind == SINEW_COMBINE ? NULL : comm;
    feeder->phase = feeder->comm ? QUEUED : PREPARING;
    feeder->errand = started;
    errand_bind(started, &ops, feeder);
    if (has_failed) feeder->fault = out->fault;
    feeder->series = *series;
    series_keep(&feeder->series, comm->size, feeder->extra);
    if (call->in) stream_attach_reader(call->in, READER_OF_BYTES);
    if (call->out) stream_attach_writer(call->out, &feeder->writer, true);
    if (feeder->comm) hold_post(comm, &feeder->hold);
    task_init(&feeder->task, step);
    task_wake(context, &feeder->task);
    return request_hand_over(&started->request, request);
}

int sinew_stream_collective(sinew_comm *comm, const sinew_streamed_call *call,
                            sinew_request **request)
{
    if (request) *request = NULL;
    if (!comm) return fail_no_comm();
    struct series series;
    int result = series_describe(comm, call, &series);
    if (result != SINEW_OK) return result;
    context_enter(comm->context);
    result = start(comm, &series, request);
    context_leave(comm->context);
    return result;
}
