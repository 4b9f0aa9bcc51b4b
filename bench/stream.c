/* Times streams and flows.
 *
 *     sinew-run -n RANKS bench/stream [--capacity BYTES] CASE:BYTES[:GIGABYTES]...
 *
 * BYTES is what the program writes or reads at a time. Each case prints one line. */
#include <pthread.h>
#include <sinew.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { LINE = 64, RANKS_MAX = 4096 };

/* Some processors copy several times more slowly between addresses that are equal modulo 4096. */
enum { SKEW = 2048 };

static sinew_comm *world;
static int rank, ranks;
static size_t capacity = 1 << 20;
static size_t bytes, total;  /* at a time, and in all */
static char *input, *output; /* of `bytes` each */
static volatile uint64_t sink;
static char remark[256];
static long early_peak;

static void must(int result)
{
    if (result == SINEW_OK) return;
    fprintf(stderr, "stream: %s\n", sinew_last_error());
    exit(EXIT_FAILURE);
}

static void check(bool holds, const char *complaint)
{
    if (holds) return;
    fprintf(stderr, "stream: %s\n", complaint);
    exit(EXIT_FAILURE);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void note_progress(size_t done)
{
    if (!early_peak && done >= total / 10) early_peak = peak_kib();
}

static sinew_stream *stream_new(void)
{
    sinew_stream *stream = NULL;
    must(sinew_stream_create(world, SINEW_UINT64, capacity, &stream));
    return stream;
}

/* The stand-ins for computation: one writes every byte, and the other loads every cache line. */
static void produce(void *data, size_t count)
{
    memset(data, 1, count);
}

static void consume(const void *data, size_t count)
{
    uint64_t sum = 0;
    for (size_t at = 0; at < count; at += LINE) sum += ((const unsigned char *)data)[at];
    sink += sum;
}

static void *write_stream(void *stream)
{
    sinew_span span;
    for (uint64_t done = 0, end = total, step = bytes; done < end; done += step) {
        must(sinew_stream_reserve(stream, step, &span, SINEW_FOREVER));
        if (step > sizeof done) produce(span.data, step);
        *(uint64_t *)span.data = done;
        must(sinew_stream_commit(stream, step));
        if (step > sizeof done) note_progress(done);
    }
    must(sinew_stream_end(stream));
    return NULL;
}

static void read_stream(sinew_stream *stream)
{
    sinew_span span;
    for (uint64_t done = 0, end = total, step = bytes; done < end; done += step) {
        must(sinew_stream_peek(stream, step, &span, SINEW_FOREVER));
        check(span.bytes >= step && *(uint64_t *)span.data == done, "the data is wrong");
        if (step > sizeof done) consume(span.data, step), note_progress(done);
        must(sinew_stream_release(stream, step));
    }
}

/* Through 256 MiB, so that as in a stream the data is new each time. */
static void time_memcpy(void)
{
    size_t span = (size_t)256 << 20;
    static char *from, *to;
    if (!from && rank == 0) {
        check((from = malloc(span)) && (to = malloc(span + SKEW)), "out of memory");
        memset(from, 1, span), memset(to, 1, span + SKEW);
    }
    for (size_t done = 0; rank == 0 && done < total; done += bytes) {
        size_t at = done % (span / bytes * bytes);
        memcpy(to + SKEW + at, from + at, bytes);
        sink += to[at];
    }
}

static void time_cached_memcpy(void)
{
    for (size_t done = 0; rank == 0 && done < total; done += bytes) {
        memcpy(output + (SKEW + (uintptr_t)input - (uintptr_t)output) % 4096, input, bytes);
        __asm__ volatile("" : : : "memory");
    }
}

static void time_threads(void)
{
    sinew_stream *stream = stream_new();
    pthread_t thread;
    check(pthread_create(&thread, NULL, write_stream, stream) == 0, "cannot start a thread");
    read_stream(stream);
    pthread_join(thread, NULL);
    must(sinew_stream_free(stream));
}

static void time_send(void)
{
    sinew_stream *stream = stream_new();
    sinew_request *request = NULL;
    if (rank == 0) {
        must(sinew_send_stream(world, 1, 0, stream, SINEW_UNTIL_END, &request));
        write_stream(stream);
    } else if (rank == 1) {
        must(sinew_recv_stream(world, 0, 0, stream, NULL, &request));
        read_stream(stream);
    }
    must(sinew_wait(&request, SINEW_FOREVER));
    must(sinew_stream_free(stream));
}

static void time_put(void)
{
    sinew_stream *stream = stream_new();
    if (rank == 1) must(sinew_stream_listen(world, 0, 0, stream));
    must(sinew_barrier(world, NULL));
    for (uint64_t done = 0; rank == 0 && done < total; done += bytes) {
        memcpy(input, &done, sizeof done);
        must(sinew_stream_put(world, 1, 0, input, bytes, NULL));
    }
    if (rank == 0) must(sinew_stream_put_end(world, 1, 0, NULL));
    if (rank == 1) read_stream(stream);
    must(sinew_barrier(world, NULL));
    must(sinew_stream_free(stream));
}

static void time_circuit(void)
{
    static int others[RANKS_MAX];
    for (int i = 1; i < ranks; i++) others[i - 1] = i;
    sinew_stream *stream = stream_new();
    sinew_flow *flow = NULL;
    must(sinew_flow_create_circuit(world, 0, others, ranks - 1, stream, rank ? stream : NULL,
                                   &flow));
    if (rank == 0)
        write_stream(stream);
    else
        read_stream(stream);
    must(sinew_flow_close(flow, NULL));
    must(sinew_stream_free(stream));
}

/* Sources compete only for a destination that is slower than they are. */
static void ponder(const unsigned char *data, size_t count)
{
    uint64_t hash = 0;
    for (int pass = 0; pass < 4; pass++)
        for (size_t at = 0; at < count; at++) hash = (hash ^ data[at]) * 0x100000001b3U;
    sink += hash;
}

/* Counts each source's packets until the first of them has finished. */
static void count_shares(sinew_stream *stream, size_t each)
{
    static size_t counts[RANKS_MAX];
    memset(counts, 0, sizeof counts);
    bool counts_on = true;
    for (sinew_span span;
         must(sinew_stream_peek(stream, SIZE_MAX, &span, SINEW_FOREVER)), !span.is_end;) {
        ponder(span.data, span.bytes);
        if (counts_on && span.is_last) counts_on = ++counts[span.source] < each;
        must(sinew_stream_release(stream, span.bytes));
    }
    size_t least = each;
    for (int i = 1; i < ranks; i++) least = counts[i] < least ? counts[i] : least;
    snprintf(remark, sizeof remark, ", the smallest share is %.1f%% of the largest",
             100.0 * (double)least / (double)each);
}

static void time_shares(void)
{
    static sinew_route routes[RANKS_MAX];
    for (int i = 1; i < ranks; i++) routes[i - 1] = (sinew_route){.id = 1, .source = i};
    sinew_stream *stream = stream_new();
    sinew_flow *flow = NULL;
    size_t each = total / bytes / (ranks - 1);
    must(sinew_flow_create_packet(world, routes, ranks - 1, stream, &flow));
    for (size_t i = 0; rank > 0 && i < each; i++)
        must(sinew_flow_send(flow, 1, input, bytes, NULL));
    must(sinew_flow_close(flow, NULL));
    if (rank == 0) count_shares(stream, each);
    must(sinew_stream_free(stream));
}

static int produce_some(sinew_span *in, sinew_span *out, void *user)
{
    (void)in;
    size_t *done = user;
    out->bytes = out->bytes < bytes ? 0 : bytes;
    produce(out->data, out->bytes);
    note_progress(*done += out->bytes);
    out->is_end = *done == total;
    return SINEW_OK;
}

static int consume_all(sinew_span *in, sinew_span *out, void *user)
{
    (void)out;
    consume(in->data, in->bytes);
    *(size_t *)user += in->bytes;
    return SINEW_OK;
}

static void time_streamed(sinew_collective_kind kind, size_t block_bytes)
{
    sinew_streamed_call call = {kind,
                                0,
                                SINEW_UINT64,
                                SINEW_SUM,
                                SINEW_UNTIL_END,
                                block_bytes,
                                .in = stream_new(),
                                .out = stream_new()};
    sinew_request *requests[3];
    size_t produced = 0, consumed = 0;
    must(sinew_kernel_run(NULL, call.in, produce_some, &produced, &requests[0]));
    must(sinew_stream_collective(world, &call, &requests[1]));
    must(sinew_kernel_run(call.out, NULL, consume_all, &consumed, &requests[2]));
    must(sinew_wait_all(requests, 3, NULL, SINEW_FOREVER));
    check(consumed == total, "some data is missing");
    must(sinew_stream_free(call.in));
    must(sinew_stream_free(call.out));
}

static void time_allreduce(void)
{
    time_streamed(SINEW_ALLREDUCE, 0);
}

static void time_alltoall(void)
{
    time_streamed(SINEW_ALLTOALL, bytes / ranks);
}

static void time_buffered_allreduce(void)
{
    for (size_t done = 0; done < total; done += bytes) {
        produce(input, bytes);
        must(sinew_allreduce(world, input, output, bytes / 8, SINEW_UINT64, SINEW_SUM, NULL));
        consume(output, bytes);
    }
}

static void time_buffered_alltoall(void)
{
    for (size_t done = 0; done < total; done += bytes) {
        produce(input, bytes);
        must(sinew_alltoall(world, input, output, bytes / ranks, NULL));
        consume(output, bytes);
    }
}

static const struct bench_case {
    const char *name;
    void (*run)(void);
    int least_ranks;
} cases[] = {
    {"memcpy", time_memcpy, 1},
    {"cached-memcpy", time_cached_memcpy, 1},
    {"threads", time_threads, 1},
    {"send", time_send, 2},
    {"put", time_put, 2},
    {"circuit", time_circuit, 2},
    {"shares", time_shares, 2},
    {"allreduce", time_allreduce, 1},
    {"buffered-allreduce", time_buffered_allreduce, 1},
    {"alltoall", time_alltoall, 1},
    {"buffered-alltoall", time_buffered_alltoall, 1},
};

static void run(const struct bench_case *chosen)
{
    check(ranks >= chosen->least_ranks && ranks <= RANKS_MAX, "the case needs other ranks");
    check((input = calloc(1, bytes)) && (output = calloc(1, bytes + 4096)), "out of memory");
    produce(input, bytes);
    size_t wanted = total;
    double seconds = 0;
    /* The first run is short, and warms up. */
    for (int is_timed = 0; is_timed < 2; is_timed++) {
        size_t unit = bytes * ranks;
        total = ((is_timed ? wanted : wanted / 100) + unit - 1) / unit * unit;
        remark[0] = 0;
        early_peak = 0;
        must(sinew_barrier(world, NULL));
        double start = now();
        chosen->run();
        must(sinew_barrier(world, NULL));
        seconds = now() - start;
    }
    int64_t growth = early_peak ? peak_kib() - early_peak : -1;
    must(sinew_allreduce(world, SINEW_IN_PLACE, &growth, 1, SINEW_INT64, SINEW_MAX, NULL));
    if (growth >= 0)
        snprintf(remark, sizeof remark, ", peak memory grew %ld KiB after the first tenth",
                 (long)growth);
    if (rank == 0)
        printf("%-18s %8zu bytes: %6.2f GB/s, %8.3f million/s, %.1f GB%s\n", chosen->name, bytes,
               (double)total / seconds / 1e9, (double)total / (double)bytes / seconds / 1e6,
               (double)total / 1e9, remark);
    fflush(stdout);
    free(input), free(output);
}

static void run_named(const char *text)
{
    const char *colon = strchr(text, ':');
    check(colon, "usage: stream [--capacity BYTES] CASE:BYTES[:GIGABYTES]...");
    char *end = NULL;
    bytes = strtoull(colon + 1, &end, 10);
    double gigabytes = *end == ':' ? strtod(end + 1, &end) : 1;
    check(!*end && bytes && bytes % 8 == 0 && bytes <= (size_t)256 << 20 && gigabytes > 0 &&
              gigabytes < 1e6,
          "BYTES is a multiple of 8 up to 256 MiB, and GIGABYTES is positive");
    total = (size_t)(gigabytes * 1e9);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strncmp(text, cases[i].name, colon - text) != 0 || cases[i].name[colon - text])
            continue;
        run(&cases[i]);
        return;
    }
    check(false, "there is no such case: see the table in bench/stream.c");
}

int main(int argc, char **argv)
{
    must(sinew_init(NULL, &world));
    rank = sinew_rank(world);
    ranks = sinew_size(world);
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--capacity") == 0 && i + 1 < argc)
            capacity = strtoull(argv[++i], NULL, 10);
        else
            run_named(argv[i]);
    must(sinew_finalize(world));
    return EXIT_SUCCESS;
}
