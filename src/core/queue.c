#include "core/queue.h"

#include "core/comm.h"
#include "core/poller.h"
#include "core/progress.h"
#include "core/request.h"

#include <stdlib.h>

enum { FIRST_BUCKETS = 64 };

/* One operation, from its adding until its event is taken. */
struct entry {
    struct list link;     /* among the context's `queued`, and then the queue's `ready` */
    struct list by_value; /* empty once it cannot be cancelled */
    sinew_queue *queue;
    struct poller_seat *seat;
    sinew_request *request;
    uint64_t value;
    sinew_callback *callback;
    void *user;
    int result;
    char *failure;
};

/* All of it is under the poller's lock. */
struct sinew_queue {
    struct poller poller; /* its news are the entries that are ready */
    struct list ready;
    size_t unfinished;
    struct list *buckets;
    size_t bucket_count;
    struct pool entries;
};

#define fail_closed() fail(SINEW_ERR_CANCELLED, "its communicator was closed first")
#define fail_no_queue() fail(SINEW_ERR_ARGUMENT, "the queue is NULL")

/* ---- Finding entries by value ---------------------------------------------------------------- */

static struct list *bucket_of(const sinew_queue *queue, uint64_t value)
{
    /* Fibonacci hashing, which spreads counters and pointers alike. */
    return &queue
                ->buckets[(value * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (queue->bucket_count - 1)];
}

static bool grow_buckets(sinew_queue *queue)
{
    struct list *old = queue->buckets;
    size_t old_count = queue->bucket_count;
    size_t count = max_size(2 * old_count, FIRST_BUCKETS);
    struct list *buckets = reallocarray(NULL, count, sizeof *buckets);
    if (!buckets) return false;
    for (size_t i = 0; i < count; i++) list_init(&buckets[i]);
    queue->buckets = buckets;
    queue->bucket_count = count;
    for (size_t i = 0; i < old_count; i++)
        list_for_each (item, &old[i])
            list_append(bucket_of(queue, container_of(item, struct entry, by_value)->value), item);
    free(old);
    return true;
}

/* A NULL `seat` matches any. */
static struct entry *find(const sinew_queue *queue, uint64_t value, const struct poller_seat *seat)
{
    list_for_each (item, bucket_of(queue, value)) {
        struct entry *entry = container_of(item, struct entry, by_value);
        if (entry->value == value && (!seat || entry->seat == seat)) return entry;
    }
    return NULL;
}

static void hide(struct entry *entry)
{
    list_remove(&entry->by_value);
    list_init(&entry->by_value);
}

/* ---- Making and freeing ---------------------------------------------------------------------- */

static void destroy(sinew_queue *queue)
{
    poller_destroy(&queue->poller);
    list_for_each (item, &queue->ready) free(container_of(item, struct entry, link)->failure);
    pool_destroy(&queue->entries);
    free(queue->buckets);
    free(queue);
}

int sinew_queue_create(sinew_queue **queue)
{
    if (!queue) return fail_no_output("queue");
    sinew_queue *self = *queue = calloc(1, sizeof *self);
    if (!self) return fail_memory("a queue");
    poller_init(&self->poller);
    list_init(&self->ready);
    pool_init(&self->entries, sizeof(struct entry));
    int result =
        grow_buckets(self) ? poller_open_descriptors(&self->poller) : fail_memory("a queue");
    if (result == SINEW_OK) return SINEW_OK;
    destroy(self);
    *queue = NULL;
    return result;
}

int sinew_queue_free(sinew_queue *queue)
{
    if (!queue) return SINEW_OK;
    lock_acquire(&queue->poller.lock);
    size_t unfinished = queue->unfinished;
    lock_release(&queue->poller.lock);
    if (unfinished)
        return fail(SINEW_ERR_ARGUMENT,
                    "%zu of the queue's operations are unfinished: cancel them and take their "
                    "events first",
                    unfinished);
    destroy(queue);
    return SINEW_OK;
}

int sinew_queue_descriptor(sinew_queue *queue)
{
    if (!queue) return fail_no_queue();
    lock_acquire(&queue->poller.lock);
    queue->poller.is_exported = true;
    poller_settle(&queue->poller);
    lock_release(&queue->poller.lock);
    return queue->poller.descriptor;
}

/* ---- Adding ---------------------------------------------------------------------------------- */

static void finish(struct entry *entry, int result)
{
    sinew_queue *queue = entry->queue;
    entry->result = result;
    if (unlikely(result != SINEW_OK)) entry->failure = strdup(sinew_last_error());
    list_remove(&entry->link);
    lock_acquire(&queue->poller.lock);
    hide(entry);
    list_append(&queue->ready, &entry->link);
    queue->unfinished--;
    queue->poller.news++;
    poller_settle(&queue->poller);
    lock_release(&queue->poller.lock);
}

static void on_done(sinew_request *request)
{
    struct entry *entry = request->user;
    bool is_closing = request->context->state != PEER_OPEN;
    int result = request_reap(request);
    /* Whoever takes the event must know not to touch the communicator again. */
    finish(entry, unlikely(result != SINEW_OK && is_closing) ? fail_closed() : result);
}

static struct entry *enter(const struct entry *model)
{
    sinew_queue *queue = model->queue;
    lock_acquire(&queue->poller.lock);
    struct entry *entry = pool_get(&queue->entries);
    if (likely(entry)) {
        *entry = *model;
        list_init(&entry->link);
        list_init(&entry->by_value);
        /* Without more buckets, cancelling is only slower. */
        if (unlikely(++queue->unfinished > queue->bucket_count)) grow_buckets(queue);
        if (entry->request) list_append(bucket_of(queue, entry->value), &entry->by_value);
    }
    lock_release(&queue->poller.lock);
    return entry;
}

static int adopt(struct entry *model)
{
    sinew_request *request = model->request;
    int result = poller_seat(&model->queue->poller, request->context, &model->seat);
    if (result != SINEW_OK) return result;
    struct entry *entry = enter(model);
    if (!entry) return fail_memory("an event");
    list_append(&request->context->queued, &entry->link);
    request->user = entry;
    request->on_done = on_done;
    if (request->done) on_done(request);
    return SINEW_OK;
}

int sinew_queue_add_callback(sinew_queue *queue, sinew_request **request, uint64_t value,
                             sinew_callback *callback, void *user)
{
    if (!queue) return fail_no_queue();
    if (!request) return fail(SINEW_ERR_ARGUMENT, "the pointer to the request is NULL");
    struct entry model = {
        .queue = queue, .request = *request, .value = value, .callback = callback, .user = user};
    if (!*request) {
        struct entry *entry = enter(&model);
        if (!entry) return fail_memory("an event");
        finish(entry, SINEW_OK);
        return SINEW_OK;
    }
    struct context *context = model.request->context;
    *request = NULL; /* first, since the thread that gets the event may reuse the handle */
    context_enter(context);
    int result = adopt(&model);
    if (result != SINEW_OK) *request = model.request;
    context_leave(context);
    return result;
}

int sinew_queue_add(sinew_queue *queue, sinew_request **request, uint64_t value)
{
    return sinew_queue_add_callback(queue, request, value, NULL, NULL);
}

int sinew_queue_attach(sinew_queue *queue, sinew_comm *comm)
{
    if (!queue) return fail_no_queue();
    if (!comm) return fail_no_comm();
    context_enter(comm->context);
    int result = poller_seat(&queue->poller, comm->context, &(struct poller_seat *){NULL});
    context_leave(comm->context);
    return result;
}

/* ---- Taking ---------------------------------------------------------------------------------- */

static void take_first(sinew_queue *queue, sinew_event *event)
{
    struct entry *entry = list_first(&queue->ready, struct entry, link);
    *event = (sinew_event){.value = entry->value, .result = entry->result};
    if (unlikely(entry->result != SINEW_OK)) {
        sinew_private_describe("%s", entry->failure ?: sinew_strerror(entry->result));
        free(entry->failure);
    }
    list_remove(&entry->link);
    pool_put(&queue->entries, entry);
    queue->poller.news--;
}

/* Callbacks and failures never follow an event of the same call: the one keeps their order, and the
 * other their sinew_last_error(). What callbacks add is left for the next call. */
static size_t take(sinew_queue *queue, sinew_event *events, size_t capacity)
{
    size_t count = 0;
    for (size_t left = queue->poller.news; left > 0 && queue->poller.news; left--) {
        const struct entry *first = list_first(&queue->ready, struct entry, link);
        if (count && (count == capacity || first->callback || first->result != SINEW_OK)) break;
        if (!first->callback) {
            take_first(queue, &events[count]);
            if (events[count++].result != SINEW_OK) break;
            continue;
        }
        sinew_callback *callback = first->callback;
        void *user = first->user;
        sinew_event event;
        take_first(queue, &event);
        poller_settle(&queue->poller);
        lock_release(&queue->poller.lock);
        callback(&event, user);
        lock_acquire(&queue->poller.lock);
    }
    return count;
}

int sinew_queue_wait(sinew_queue *queue, sinew_event *events, size_t capacity, size_t *count,
                     int timeout_ms)
{
    if (count) *count = 0;
    if (!queue) return fail_no_queue();
    if (!events || !capacity || !count)
        return fail(SINEW_ERR_ARGUMENT, "there must be room for an event and for their count");
    if (progress_check_timeout(timeout_ms) != SINEW_OK) return SINEW_ERR_ARGUMENT;
    lock_acquire(&queue->poller.lock);
    bool has_news = poller_wait(&queue->poller, timeout_ms);
    if (has_news) *count = take(queue, events, capacity);
    poller_settle(&queue->poller);
    lock_release(&queue->poller.lock);
    return has_news ? SINEW_OK : fail(SINEW_ERR_TIMEOUT, "the queue has no event yet");
}

/* ---- Ending early ---------------------------------------------------------------------------- */

int sinew_queue_cancel(sinew_queue *queue, uint64_t value)
{
    if (!queue) return fail_no_queue();
    struct lock *lock = &queue->poller.lock;
    lock_acquire(lock);
    for (struct entry *entry = NULL; (entry = find(queue, value, NULL));) {
        struct poller_seat *seat = entry->seat;
        struct context *context = poller_pin(seat);
        lock_release(lock);
        context_enter(context);

        /* It may have finished meanwhile, but cannot any more. */
        lock_acquire(lock);
        if ((entry = find(queue, value, seat))) hide(entry);
        lock_release(lock);
        if (entry) request_cancel(entry->request);

        context_leave(context);
        lock_acquire(lock);
        poller_unpin(seat);
    }
    lock_release(lock);
    return SINEW_OK;
}

void queues_leave(struct context *context)
{
    lock_acquire(&context->lock);
    list_for_each (item, &context->queued) {
        struct entry *entry = container_of(item, struct entry, link);
        lock_acquire(&entry->queue->poller.lock);
        hide(entry);
        lock_release(&entry->queue->poller.lock);
    }
    lock_release(&context->lock);
    pollers_leave(context);
}

void queues_abandon(struct context *context)
{
    list_for_each (item, &context->queued) {
        struct entry *entry = container_of(item, struct entry, link);
        entry->request->on_done = NULL;
        finish(entry, fail_closed());
    }
}
