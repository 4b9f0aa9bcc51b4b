/* Times one-sided operations and messages between sinew_alloc buffers, on two ranks.
 *
 *     sinew-run -n 2 bench/rma [--ordinary] CASE:BYTES...
 *
 * Prints each case's nanoseconds per operation: the median of 7 batches. With --ordinary, all
 * memory is from malloc(). */
#include <sinew.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LINE = 64, BATCHES = 7, BATCH_NANOSECONDS = 20000000 };

static sinew_comm *world;
static sinew_window *window;
static int rank;
static size_t bytes;
static unsigned char *out, *in; /* `in` is the window */
static volatile unsigned sink;
static uint64_t handled;

static void must(int result)
{
    if (result == SINEW_OK) return;
    fprintf(stderr, "rma: %s\n", sinew_last_error());
    exit(EXIT_FAILURE);
}

static void put_stream(long count)
{
    for (long i = 0; i < count; i++) must(sinew_put(window, 1, 0, out, bytes, NULL));
    must(sinew_flush(window, 1, NULL));
}

static void put_flush(long count)
{
    for (long i = 0; i < count; i++) put_stream(1);
}

/* Polls the last byte, as ucx_perftest does. That is sound only for a small put inside a host. */
static void put_poll(long count)
{
    static unsigned char turn;
    _Atomic unsigned char *last = (_Atomic unsigned char *)&in[bytes - 1];
    for (long i = 0; i < count; i++) {
        out[bytes - 1] = ++turn;
        if (i % 2 == rank)
            must(sinew_put(window, !rank, 0, out, bytes, NULL));
        else
            while (atomic_load_explicit(last, memory_order_acquire) != turn) continue;
    }
}

static void put_notify(long count)
{
    for (long i = 0; i < count; i++)
        must(i % 2 == rank ? sinew_put_notify(window, !rank, 0, out, bytes, 0, NULL)
                           : sinew_recv(world, !rank, 0, NULL, 0, NULL, NULL));
}

static void get(long count)
{
    for (long i = 0; i < count; i++) must(sinew_get(window, 1, 0, out, bytes, NULL));
}

static void repeat_atomic(long count, sinew_op op, void *previous)
{
    sinew_type type = bytes == 4 ? SINEW_UINT32 : SINEW_UINT64;
    uint64_t one = 1;
    for (long i = 0; i < count; i++)
        must(sinew_atomic(window, 1, 0, type, op, &one, previous, NULL));
    must(sinew_flush(window, 1, NULL));
}

static void add(long count)
{
    repeat_atomic(count, SINEW_SUM, NULL);
}

static void fetch_add(long count)
{
    repeat_atomic(count, SINEW_SUM, out);
}

static void swap(long count)
{
    repeat_atomic(count, SINEW_REPLACE, out);
}

static void compare_swap(long count)
{
    sinew_type type = bytes == 4 ? SINEW_UINT32 : SINEW_UINT64;
    for (long i = 0; i < count; i++)
        must(sinew_compare_swap(window, 1, 0, type, out, &i, out, NULL));
}

static void on_message(const sinew_active_message *message, void *user)
{
    (void)message, (void)user;
    handled++;
}

static void active(long count)
{
    static uint64_t expected;
    for (long i = 0; i < count; i++)
        if (i % 2 == rank)
            must(sinew_send_active(world, !rank, 0, NULL, 0, out, bytes, NULL));
        else
            for (expected++; handled < expected;) must(sinew_progress(world, SINEW_FOREVER));
}

/* Writes each line that it sends and reads each that it receives, so that the data really moves. */
static void pingpong(long count)
{
    for (long i = 0; i < count; i++) {
        unsigned char *data = i % 2 == rank ? out : in;
        size_t length = bytes;
        unsigned sum = 0;
        if (i % 2 == rank) {
            for (size_t at = 0; at < length; at += LINE) data[at] = (unsigned char)i;
            must(sinew_send(world, !rank, 0, data, length, NULL));
        } else {
            must(sinew_recv(world, !rank, 0, data, length, NULL, NULL));
            for (size_t at = 0; at < length; at += LINE) sum += data[at];
        }
        sink = sum;
    }
}

static const struct timed {
    const char *name;
    void (*run)(long count);
    bool is_one_way; /* of a ping-pong; else rank 1 only waits */
} cases[] = {
    {"put", put_stream, false},   {"put_flush", put_flush, false},
    {"put_poll", put_poll, true}, {"put_notify", put_notify, true},
    {"get", get, false},          {"add", add, false},
    {"swap", swap, false},        {"fetch_add", fetch_add, false},
    {"active", active, true},     {"compare_swap", compare_swap, false},
    {"pingpong", pingpong, true},
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static double time_batch(const struct timed *timed, long count)
{
    must(sinew_barrier(world, NULL));
    double start = now();
    if (rank == 0 || timed->is_one_way) timed->run(count);
    double elapsed = now() - start;
    must(sinew_bcast(world, &elapsed, sizeof elapsed, 0, NULL));
    return elapsed;
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void time_case(const struct timed *timed, bool ordinary)
{
    size_t room = bytes + LINE;
    void *memory = ordinary ? calloc(2, room) : NULL;
    if (!ordinary) must(sinew_alloc(world, 2 * room, &memory));
    if (!memory) perror("rma"), exit(EXIT_FAILURE);
    in = memory;
    out = in + room / LINE * LINE;
    must(sinew_window_create(world, in, room / LINE * LINE, &window));

    long count = 2;
    time_batch(timed, count);
    while (time_batch(timed, count) < BATCH_NANOSECONDS) count *= 2;
    double times[BATCHES];
    for (int i = 0; i < BATCHES; i++) times[i] = time_batch(timed, count) / (double)count;
    qsort(times, BATCHES, sizeof *times, by_value);
    if (rank == 0) printf("%s:%zu %.1f\n", timed->name, bytes, times[BATCHES / 2]);

    must(sinew_window_free(window));
    if (ordinary)
        free(memory);
    else
        must(sinew_free(world, memory));
}

static int usage(void)
{
    fprintf(stderr, "usage: sinew-run -n 2 rma [--ordinary] CASE:BYTES...\ncases:");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) fprintf(stderr, " %s", cases[i].name);
    fprintf(stderr, "\n");
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    must(sinew_init(NULL, &world));
    must(sinew_handler_set(world, 0, on_message, NULL));
    rank = sinew_rank(world);
    bool ordinary = argc > 1 && strcmp(argv[1], "--ordinary") == 0;
    if (sinew_size(world) != 2 || argc < 2 + ordinary) return usage();
    for (int arg = 1 + ordinary; arg < argc; arg++) {
        char *rest = argv[arg];
        const char *name = strsep(&rest, ":");
        const struct timed *timed = NULL;
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
            if (strcmp(cases[i].name, name) == 0) timed = &cases[i];
        bytes = rest ? strtoull(rest, &rest, 10) : 0;
        if (!timed || !bytes || bytes > INT32_MAX || *rest) return usage();
        time_case(timed, ordinary);
    }
    must(sinew_finalize(world));
}
