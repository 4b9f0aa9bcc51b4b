/* Streams and flows. The program copies into one stream, and a kernel copies out of another. */
#include "perf/operation.h"

static sinew_stream *outgoing, *incoming;
static sinew_stream *bell; /* the kernel gives it a byte for each buffer that it has filled */
static sinew_request *draining;
static sinew_flow *flow;
static size_t awaited; /* buffers */
static size_t buffer_bytes;
static size_t filled; /* bytes of the present one */

static int drain(sinew_span *in, sinew_span *out, void *subject)
{
    struct trial *trial = subject;
    in->bytes = min_size(in->bytes, buffer_bytes - filled);
    if (in->bytes) memcpy(trial->recv + filled, in->data, in->bytes);
    filled += in->bytes;
    out->bytes = filled == buffer_bytes;
    if (out->bytes) filled = 0;
    return SINEW_OK;
}

static void feed(const unsigned char *data, size_t total)
{
    for (size_t done = 0, bytes = 0; done < total; done += bytes) {
        sinew_span span;
        check(sinew_stream_reserve(outgoing, 1, &span, SINEW_FOREVER));
        bytes = min_size(span.bytes, total - done);
        memcpy(span.data, data + done, bytes);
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

static void create_streams(struct trial *trial, size_t capacity)
{
    check(sinew_stream_create(world, SINEW_UINT8, capacity, &outgoing));
    check(sinew_stream_create(world, SINEW_UINT8, capacity, &incoming));
    check(sinew_stream_create(world, SINEW_UINT8, MAX_IN_FLIGHT, &bell));
    check(sinew_kernel_run(incoming, bell, drain, trial, &draining));
}

static void open_streams(struct trial *trial)
{
    trial_allocate_alike(trial);
    buffer_bytes = trial->bytes;
    create_streams(trial, 0);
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
    feed(trial->send, trial->bytes);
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

/* ---- Collectives ----------------------------------------------------------------------------- */

static sinew_streamed_call call;

/* Those with blocks make one round, which must fit the streams. */
static size_t describe_round(const struct trial *trial)
{
    call.count = 1;
    call.block_bytes = trial->bytes;
    if (trial->operation->is_uneven || trial->operation->takes_workload || !trial->bytes) {
        call.blocks = trial->blocks;
        call.recv_blocks = trial->recv_blocks;
    }
    size_t capacity = MIB;
    while (capacity < max_size(trial->send_bytes, trial->recv_bytes)) capacity *= 2;
    return capacity;
}

void streamed_open(struct trial *trial)
{
    buffer_bytes = trial_output_bytes(trial);
    call = (sinew_streamed_call){trial->operation->kind, trial->root, SINEW_FLOAT32, SINEW_SUM,
                                 .count = trial->bytes / max_size(trial->operation->unit, 1)};
    create_streams(trial, trial->operation->is_per_rank ? describe_round(trial) : 0);
    call.in = outgoing;
    call.out = buffer_bytes ? incoming : NULL;
}

void streamed_run(struct trial *trial, void (*meanwhile)(void))
{
    sinew_request *request = NULL;
    check(sinew_stream_collective(world, &call, &request));
    struct iovec input = trial_input(trial);
    feed(input.iov_base, input.iov_len);
    if (meanwhile) meanwhile();
    check(sinew_wait(&request, SINEW_FOREVER));
    if (call.out) check(await_bytes(trial, NULL));
}

void streamed_close(struct trial *trial)
{
    close_messages(trial);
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
    check(sinew_flow_create_packet(world, routes, ranks, incoming, &flow));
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
    check(sinew_flow_create_circuit(world, trial->root, all, ranks,
                                    rank == trial->root ? outgoing : NULL, incoming, &flow));
    free(all);
}

static int post_circuit(struct trial *trial, sinew_request **request)
{
    if (rank == trial->root) feed(trial->send, trial->bytes);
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
