#include "stream/put.h"

#include "core/buffer.h"
#include "p2p/address.h"
#include "stream/courier.h"
#include "stream/listener.h"

struct putter {
    struct match_entry entry;
    struct match_queue *queue;
    struct courier *courier; /* NULL once the pipe has broken */
    struct fault fault;
};

static struct courier *forget(struct putter *putter)
{
    struct courier *courier = putter->courier;
    if (courier) courier->report = NULL;
    match_remove(putter->queue, &putter->entry);
    streams_free(putter);
    return courier;
}

/* Puts that were complete may be lost with a pipe that was accepted, so the rest must fail too. */
static void on_pipe_broken(void *subject, int result)
{
    struct putter *putter = subject;
    if (putter->courier->outlet.is_accepted && result != SINEW_OK) {
        putter->courier = NULL;
        fault_keep(&putter->fault, result);
    } else {
        forget(putter);
    }
}

static int find(sinew_comm *comm, int to, uint64_t tag, struct putter **found)
{
    struct directory *directory = directory_of(comm);
    if (!directory) return SINEW_ERR_MEMORY;
    struct match_entry *entry = match_find(&directory->putters, to, tag);
    if (entry) {
        *found = container_of(entry, struct putter, entry);
        return fault_raise(&(*found)->fault);
    }
    struct putter *putter = streams_allocate(comm->context->streams, sizeof *putter, 0);
    int result = putter ? courier_create(comm, to, &putter->courier) : SINEW_ERR_MEMORY;
    if (result != SINEW_OK) {
        streams_free(putter);
        return result;
    }
    putter->queue = &directory->putters;
    putter->courier->report = on_pipe_broken;
    putter->courier->user = putter;
    match_append(putter->queue, &putter->entry, to, tag);
    outlet_open(&putter->courier->outlet, SPACE_PUTS, tag, SINEW_UINT8);
    *found = putter;
    return SINEW_OK;
}

static void explain_end(const sinew_request *request)
{
    struct courier *courier = errand_subject(request);
    outlet_explain(&courier->outlet, "the end of puts");
}

static void end(struct putter *putter, struct errand *errand)
{
    static const struct request_ops ops = {.explain = explain_end};
    struct courier *courier = forget(putter);
    if (!courier) return;
    errand_bind(errand, &ops, courier);
    courier->report = errand_report;
    courier->user = errand;
    errand->holds++;
    courier_end(courier, SINEW_OK);
}

/* A NULL `message` is the end. */
static int post(sinew_comm *comm, int to, uint64_t tag, const struct iovec *message,
                sinew_request **request)
{
    if (request) *request = NULL;
    int result = check_destination(comm, to, tag);
    if (result == SINEW_OK && message)
        result = buffer_check("put", message->iov_base, message->iov_len);
    if (result != SINEW_OK) return result;

    context_enter(comm->context);
    struct putter *putter = NULL;
    struct errand *errand = errand_create(comm->context->streams);
    result = errand ? find(comm, to, tag, &putter) : SINEW_ERR_MEMORY;
    if (putter && putter->courier && message)
        courier_send(putter->courier, errand, tag, message->iov_base, message->iov_len);
    else if (putter && !message)
        end(putter, errand);
    if (errand) {
        errand_release(errand, result);
        result = request_hand_over(&errand->request, request);
    }
    context_leave(comm->context);
    return result;
}

int sinew_stream_put(sinew_comm *comm, int to, uint64_t tag, const void *data, size_t bytes,
                     sinew_request **request)
{
    return post(comm, to, tag, &(struct iovec){(void *)data, bytes}, request);
}

int sinew_stream_put_end(sinew_comm *comm, int to, uint64_t tag, sinew_request **request)
{
    return post(comm, to, tag, NULL, request);
}

int sinew_stream_listen(sinew_comm *comm, int from, uint64_t tag, sinew_stream *stream)
{
    int result = check_source(comm, from);
    if (result != SINEW_OK) return result;
    context_enter(comm->context);
    result = stream_check_writable(stream, comm->context, false);
    if (result == SINEW_OK)
        result = listener_create(comm, LISTEN_FOR_PUTS, from, tag, SINEW_ANY_RANK, stream);
    context_leave(comm->context);
    return result;
}

void putters_fail(sinew_comm *comm, int result)
{
    struct fault fault = {0};
    fault_keep(&fault, result);
    list_for_each (item, &comm->directory->putters.entries) {
        struct courier *courier = forget(container_of(item, struct putter, entry.link));
        if (courier) courier_end(courier, fault_raise(&fault));
    }
}
