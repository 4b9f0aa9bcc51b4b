/* A kernel that is a callback. Its task watches the streams, and a waiting thread calls it. */
#include "core/callback.h"
#include "stream/stream.h"

/* What a kernel is shown. Both are whole even where it has one stream. */
struct scene {
    sinew_span in;
    sinew_span out;
};

struct kernel {
    struct task task;
    struct callback callback;
    struct writer writer;
    struct context *context;
    struct errand *errand;
    sinew_stream *in;
    sinew_stream *out;
    sinew_kernel *function;
    void *user;
    bool is_stuck; /* it did nothing with `last`, so it waits for something else */
    struct scene last;
};

static bool is_same(const struct scene *one, const struct scene *other)
{
    return one->in.bytes == other->in.bytes && one->in.is_last == other->in.is_last &&
           one->in.is_end == other->in.is_end && one->out.bytes == other->out.bytes;
}

static bool can_grow(const struct kernel *kernel, const struct scene *scene)
{
    if (kernel->out && scene->out.bytes < kernel->out->ring.capacity) return true;
    if (!kernel->in || scene->in.bytes == kernel->in->ring.capacity) return false;
    return stream_view(kernel->in, scene->in.bytes + 1, &(sinew_span){0}) == SINEW_ERR_TIMEOUT;
}

/* SINEW_ERR_TIMEOUT while there is no reason to call it. */
static int look(const struct kernel *kernel, struct scene *scene)
{
    *scene = (struct scene){0};
    sinew_stream *out = kernel->out;
    if (out && out->fault.code != SINEW_OK) return fault_raise(&out->fault);
    int result = kernel->in ? stream_view(kernel->in, 1, &scene->in) : SINEW_OK;
    if (result != SINEW_OK) return result;
    if (out) {
        scene->out = (sinew_span){.data = ring_at(&out->ring, stream_written(out)),
                                  .bytes = stream_room_for_items(out),
                                  .tag = SINEW_ANY_TAG,
                                  .source = SINEW_ANY_RANK};
        if (!scene->out.bytes) return SINEW_ERR_TIMEOUT;
    }
    scene->out.is_end = scene->in.is_end;
    if (!kernel->is_stuck || !is_same(scene, &kernel->last)) return SINEW_OK;
    if (can_grow(kernel, scene)) return SINEW_ERR_TIMEOUT;
    /* A thread may have committed since the first look. */
    if (kernel->in && (result = stream_view(kernel->in, 1, &scene->in)) != SINEW_OK) return result;
    if (!is_same(scene, &kernel->last)) return SINEW_ERR_TIMEOUT;
    if (kernel->in && kernel->in->fault.code != SINEW_OK) return fault_raise(&kernel->in->fault);
    return fail(SINEW_ERR_ARGUMENT,
                "the kernel did nothing with %zu bytes and room for %zu, and no more can come",
                scene->in.bytes, scene->out.bytes);
}

static void finish(struct kernel *kernel, int result, bool has_read_all)
{
    if (kernel->out) {
        stream_fail(kernel->out, result);
        stream_end(kernel->out);
        stream_detach_writer(kernel->out, &kernel->writer);
    }
    if (kernel->in) {
        if (!has_read_all) stream_fail(kernel->in, result);
        stream_detach_reader(kernel->in);
    }
    errand_release(kernel->errand, result);
    list_remove(&kernel->task.link);
    streams_free(kernel);
}

static int check_amount(const sinew_stream *stream, const char *verb, size_t bytes, size_t most)
{
    if (!stream || (bytes <= most && !(bytes & stream->item_mask))) return SINEW_OK;
    return fail(SINEW_ERR_ARGUMENT, "the kernel %s %zu bytes of %zu, in items of %zu", verb, bytes,
                most, stream->item_mask + 1);
}

static int call(struct kernel *kernel, struct scene *done)
{
    const struct scene *shown = &kernel->last;
    context_leave(kernel->context);
    int result = kernel->function(kernel->in ? &done->in : NULL, kernel->out ? &done->out : NULL,
                                  kernel->user);
    context_enter(kernel->context);
    if (result != SINEW_OK)
        return fail(result < 0 && result != SINEW_ERR_TIMEOUT ? result : SINEW_ERR_ARGUMENT,
                    "the kernel returned %d", result);
    result = check_amount(kernel->in, "took", done->in.bytes, shown->in.bytes);
    if (result == SINEW_OK)
        result = check_amount(kernel->out, "gave", done->out.bytes, shown->out.bytes);
    if (result != SINEW_OK) return result;

    bool reaches_last = shown->in.is_last && done->in.bytes == shown->in.bytes;
    if (kernel->in) stream_consume(kernel->in, done->in.bytes, reaches_last);
    if (kernel->out) stream_produce(kernel->out, done->out.bytes);
    kernel->is_stuck = !done->in.bytes && !done->out.bytes && !reaches_last;
    return SINEW_OK;
}

static void run(struct callback *callback)
{
    struct kernel *kernel = container_of(callback, struct kernel, callback);
    struct scene scene;
    int result = look(kernel, &scene);
    if (result == SINEW_OK) {
        kernel->last = scene;
        result = call(kernel, &scene);
    }
    if (result == SINEW_ERR_TIMEOUT || (result == SINEW_OK && !scene.out.is_end))
        task_wake(kernel->context, &kernel->task);
    else
        finish(kernel, result, kernel->last.in.is_end);
}

static bool step(struct task *task)
{
    struct kernel *kernel = container_of(task, struct kernel, task);
    if (look(kernel, &(struct scene){0}) == SINEW_ERR_TIMEOUT) return false;
    list_leave(&task->link);
    callback_schedule(kernel->context, &kernel->callback);
    return true;
}

static void explain(const sinew_request *request)
{
    const struct kernel *kernel = errand_subject(request);
    const char *lack = "more data or room than it did nothing with";
    if (kernel->in && stream_view(kernel->in, 1, &(sinew_span){0}) == SINEW_ERR_TIMEOUT)
        lack = "data in its input stream, or for that to end";
    else if (kernel->out && !stream_room_for_items(kernel->out))
        lack = "room in its output stream";
    else if (!kernel->is_stuck)
        lack = "a thread that waits in Sinew to call it";
    sinew_private_describe("a kernel waits for %s", lack);
}

static int start(const struct kernel *model, sinew_request **request)
{
    static const struct request_ops ops = {.explain = explain};
    struct context *context = model->context;
    int result = model->in ? stream_check_readable(model->in, context) : SINEW_OK;
    if (result == SINEW_OK && model->out) result = stream_check_writable(model->out, context, true);
    if (result != SINEW_OK) return result;
    struct kernel *kernel = streams_allocate(context->streams, sizeof *kernel, 0);
    struct errand *started = kernel ? errand_create(context->streams) : NULL;
    if (!started) {
        streams_free(kernel);
        return SINEW_ERR_MEMORY;
    }
    *kernel = *model;
    kernel->errand = started;
    errand_bind(started, &ops, kernel);
    task_init(&kernel->task, step);
    callback_init(&kernel->callback, run);
    if (kernel->in) stream_attach_reader(kernel->in, READER_KERNEL);
    if (kernel->out) stream_attach_writer(kernel->out, &kernel->writer, true);
    task_wake(context, &kernel->task);
    return request_hand_over(&started->request, request);
}

int sinew_kernel_run(sinew_stream *in, sinew_stream *out, sinew_kernel *kernel, void *user,
                     sinew_request **request)
{
    if (request) *request = NULL;
    if (!kernel) return fail(SINEW_ERR_ARGUMENT, "the kernel is NULL");
    if (in == out)
        return fail(SINEW_ERR_ARGUMENT, "a kernel needs a stream, or two different ones");
    struct context *context = (in ? in : out)->context;
    context_enter(context);
    int result = start(
        &(struct kernel){
            .context = context, .in = in, .out = out, .function = kernel, .user = user},
        request);
    context_leave(context);
    return result;
}
