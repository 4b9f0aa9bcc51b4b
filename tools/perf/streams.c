/* Streams and flows. The program copies into one stream, and a kernel copies out of another. */
#include "perf/operation.h"

static sinew_stream *outgoing, *incoming;
static sinew_stream *bell; /* the kernel gives it a byte for each buffer that it has filled */
static sinew_request *draining;
static sinew_flow *flow;
static size_t awaited; /* buffers */
static size_t filled;  /* bytes of the present one */

static int drain(sinew_span *in, sinew_span *out, void *subject)
{
    struct trial *trial = subject;
    in->bytes = min_size(in->bytes, trial->bytes - filled);
    if (in->bytes) memcpy(trial->recv + filled, in->data, in->bytes);
    filled += in->bytes;
    out->bytes = filled == trial->bytes;
    if (out->bytes) filled = 0;
    return SINEW_OK;
}

static void feed(const struct trial *trial)
{
    for (size_t done = 0, bytes = 0; done < trial->bytes; done += bytes) {
        sinew_span span;
        check(sinew_stream_reserve(outgoing, 1, &span, SINEW_FOREVER));
        bytes = min_size(span.bytes, trial->bytes - done);
        memcpy(span.data, trial->send + done, bytes);
        check(sinew_stream_commit(outgoing, bytes));
    }
    check(sinew_stream_commit(outgoing, 0));
}

static int settle(struct trial *trial)
{
    (void)trial;
    for (; awaited > 0; awaited--) {
        check(sinew_stream_peek(bell, 1, &(sinew_span){0}, SINEW_FOREVER));
        check(sinew_stream_release(bell, 1));
    }
    return SINEW_OK;
}

static int await_bytes(struct trial *trial, sinew_request **request)
{
    awaited++;
    if (!request) return settle(trial);
    *request = NULL;
    return SINEW_OK;
}

static void open_streams(struct trial *trial)
{
    trial_allocate_alike(trial);
    check(sinew_stream_create(world, SINEW_UINT8, 0, &outgoing));
    check(sinew_stream_create(world, SINEW_UINT8, 0, &incoming));
    check(sinew_stream_create(world, SINEW_UINT8, MAX_IN_FLIGHT, &bell));
    check(sinew_run_kernel(incoming, bell, drain, trial, &draining));
}

/* Once the incoming stream is bound to end. */
static void free_streams(void)
{
    check(sinew_wait(&draining, SINEW_FOREVER));
    check(sinew_stream_free(outgoing));
    check(sinew_stream_free(incoming));
    check(sinew_stream_free(bell));
}

/* ---- Streamed messages ----------------------------------------------------------------------- */

static int post_send_stream(struct trial *trial, sinew_request **request)
{
    sinew_request *own = NULL;
    check(sinew_send_stream(world, trial->to, TAG_DATA, outgoing, trial->bytes, &own));
    feed(trial);
    /* A stream has one reader at a time, so the next send could not begin anyway. */
    if (request) *request = NULL;
    return sinew_wait(&own, SINEW_FOREVER);
}

static int post_recv_stream(struct trial *trial, sinew_request **request)
{
    awaited++;
    check(sinew_recv_stream(world, trial->from, TAG_DATA, incoming, NULL, request));
    return request ? SINEW_OK : settle(trial);
}

static void close_messages(struct trial *trial)
{
    (void)trial;
    check(sinew_stream_end(incoming));
    free_streams();
}

/* ---- Puts ------------------------------------------------------------------------------------ */

static void open_puts(struct trial *trial)
{
    open_streams(trial);
    check(sinew_stream_listen(world, trial->from, TAG_DATA, incoming));
    check(sinew_barrier(world, NULL));
}

static int post_stream_put(struct trial *trial, sinew_request **request)
{
    return sinew_stream_put(world, trial->to, TAG_DATA, trial->send, trial->bytes, request);
}

static void close_puts(struct trial *trial)
{
    check(sinew_stream_put_end(world, trial->to, TAG_DATA, NULL));
    close_messages(trial);
}

/* ---- Flows ----------------------------------------------------------------------------------- */

static void open_packets(struct trial *trial)
{
    open_streams(trial);
    sinew_route *routes = allocate(ranks, sizeof *routes);
    check(sinew_allgather(world, &(sinew_route){rank, rank, trial->to}, routes, sizeof *routes,
                          NULL));
    check(sinew_flow_packets(world, routes, ranks, incoming, &flow));
    free(routes);
}

static int post_packet(struct trial *trial, sinew_request **request)
{
    return sinew_flow_send(flow, rank, trial->send, trial->bytes, request);
}

static void open_circuit(struct trial *trial)
{
    open_streams(trial);
    int *all = allocate(ranks, sizeof *all);
    for (int r = 0; r < ranks; r++) all[r] = r;
    check(sinew_flow_circuit(world, trial->root, all, ranks, rank == trial->root ? outgoing : NULL,
                             incoming, &flow));
    free(all);
}

static int post_circuit(struct trial *trial, sinew_request **request)
{
    if (rank == trial->root) feed(trial);
    return await_bytes(trial, request);
}

static void close_flow(struct trial *trial)
{
    (void)trial;
    check(sinew_stream_end(outgoing));
    check(sinew_flow_close(flow, NULL));
    free_streams();
}

#define PAIRED TWO_SIDED, .least = 1, .settle = settle, .expect = expect_senders_pattern

const struct operation streams[] = {
    {"stream", PAIRED, .open = open_streams, .close = close_messages, .post = post_send_stream,
     .receive = post_recv_stream},
    {"stream_put", PAIRED, .open = open_puts, .close = close_puts, .post = post_stream_put,
     .receive = await_bytes},
    {"flow_packets", PAIRED, .open = open_packets, .close = close_flow, .post = post_packet,
     .receive = await_bytes},
    {"flow_circuit", COLLECTIVE, .least = 1, .open = open_circuit, .close = close_flow,
     .post = post_circuit, .settle = settle, .expect = expect_roots_pattern},
    {0},
};
