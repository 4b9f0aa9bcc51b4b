/* Times each form of all-to-all, with equal blocks of each size given.
 *
 *     sinew-run -n 4 bench/alltoall [-t MILLISECONDS] [BYTES]...
 *
 * A figure is the median, over five batches of about -t each, of the slowest rank's microseconds
 * per call. The forms take turns, so that a disturbance spreads over all of them. The last two rows
 * give the share of a non-blocking all-to-all that hides behind as long a computation, which needs
 * a spare core, and behind as long a sleep, which is like waiting for an accelerator. */
#include <error.h>
#include <sinew.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 5, MAX_SIZES = 16, ROWS = 16 };

static sinew_comm *world;
static int rank, ranks;
static double batch_seconds = 0.02;

/* For the size that is being timed. */
static struct {
    size_t each, *bytes, *row_bytes;
    int *targets; /* all ranks, beginning with the farthest */
    char *send, *recv;
    sinew_inbox inbox, answered;
    sinew_plan *contiguous, *strided;
    long steps_of_work;
    struct timespec nap;
} run;

static void check(int result)
{
    if (result != SINEW_OK) error(EXIT_FAILURE, 0, "rank %d: %s", rank, sinew_last_error());
}

static void *allocate(size_t count, size_t size)
{
    void *memory = reallocarray(NULL, count, size);
    if (!memory) error(EXIT_FAILURE, 0, "out of memory");
    return memset(memory, 1, count * size);
}

/* ---- What is timed --------------------------------------------------------------------------- */

static void post(sinew_request **request)
{
    check(sinew_alltoallv(world, run.send, run.bytes, NULL, run.recv, run.bytes, NULL, request));
}

static void post_around(void (*meanwhile)(void))
{
    sinew_request *request = NULL;
    post(&request);
    if (meanwhile) meanwhile();
    check(sinew_wait(&request, SINEW_FOREVER));
}

static void blocking(void)
{
    post(NULL);
}

static void non_blocking(void)
{
    post_around(NULL);
}

static void uniform(void)
{
    check(sinew_alltoall(world, run.send, run.recv, run.each, NULL));
}

static void in_place(void)
{
    check(sinew_alltoallv(world, SINEW_IN_PLACE, run.bytes, NULL, run.recv, run.bytes, NULL, NULL));
}

static void contiguous_plan(void)
{
    check(sinew_plan_run(run.contiguous, NULL));
}

static void strided_plan(void)
{
    check(sinew_plan_run(run.strided, NULL));
}

static void exchange(void)
{
    check(sinew_exchange(world, run.send, run.bytes, NULL, &run.inbox, NULL));
}

static void send_to_first(size_t count)
{
    check(sinew_exchange_sparse(world, count, run.targets, run.send, run.bytes, NULL, &run.inbox,
                                NULL));
}

static void sparse_to_all(void)
{
    send_to_first(ranks);
}

static void sparse_to_two(void)
{
    send_to_first(ranks < 2 ? ranks : 2);
}

static void reply(void)
{
    check(sinew_reply(world, &run.answered, run.send, run.recv, SINEW_UINT8, SINEW_REPLACE, NULL));
}

static void summed_reply(void)
{
    sinew_type type = run.each % sizeof(float) ? SINEW_UINT8 : SINEW_FLOAT32;
    check(sinew_reply(world, &run.answered, run.send, run.recv, type, SINEW_SUM, NULL));
}

/* A fixed amount, so that it takes longer if the library takes its core. */
static void work(void)
{
    uint64_t value = 1;
    for (long step = 0; step < run.steps_of_work; step++) {
        value *= value + 1;
        __asm__ volatile("" : "+r"(value));
    }
}

static void nap(void)
{
    nanosleep(&run.nap, NULL);
}

static void post_around_work(void)
{
    post_around(work);
}

static void post_around_nap(void)
{
    post_around(nap);
}

struct form {
    const char *name;
    void (*call)(void);
};

static const struct form forms[] = {
    {"alltoallv", blocking}, {"non-blocking", non_blocking},    {"alltoall", uniform},
    {"in place", in_place},  {"plan", contiguous_plan},         {"plan, strided", strided_plan},
    {"exchange", exchange},  {"sparse, to all", sparse_to_all}, {"sparse, to two", sparse_to_two},
    {"reply", reply},        {"reply, summed", summed_reply}};

enum { FORMS = sizeof forms / sizeof *forms };

/* ---- Timing ---------------------------------------------------------------------------------- */

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Seconds per call. All ranks get the same answer. */
static double time_batch(void (*call)(void), long calls)
{
    check(sinew_barrier(world, NULL));
    double start = now();
    for (long i = 0; i < calls; i++) call();
    double each = (now() - start) / (double)calls;
    check(sinew_allreduce(world, SINEW_IN_PLACE, &each, 1, SINEW_FLOAT64, SINEW_MAX, NULL));
    return each;
}

static long calls_per_batch(void (*call)(void))
{
    call(); /* the first may connect, register and allocate */
    for (long calls = 1;; calls *= 4) {
        double each = time_batch(call, calls);
        if (each * (double)calls > batch_seconds / 4) return (long)(batch_seconds / each) + 1;
    }
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void time_in_turns(const struct form *chosen, int count, double *seconds)
{
    long calls[FORMS];
    double batches[FORMS][BATCHES];
    for (int i = 0; i < count; i++) calls[i] = calls_per_batch(chosen[i].call);
    for (int batch = 0; batch < BATCHES; batch++)
        for (int i = 0; i < count; i++) batches[i][batch] = time_batch(chosen[i].call, calls[i]);
    for (int i = 0; i < count; i++) {
        qsort(batches[i], BATCHES, sizeof(double), compare);
        seconds[i] = batches[i][BATCHES / 2];
    }
}

static double percent_hidden(void (*cover)(void), void (*both)(void))
{
    double seconds[3];
    time_in_turns((struct form[]){{.call = non_blocking}, {.call = cover}, {.call = both}}, 3,
                  seconds);
    return 100 * (seconds[0] + seconds[1] - seconds[2]) / seconds[0];
}

/* ---- One size -------------------------------------------------------------------------------- */

struct figures {
    size_t each;
    double seconds[FORMS], behind_work, behind_sleep;
};

static void set_up(size_t each)
{
    size_t rows = ROWS;
    while (each % rows) rows /= 2;
    run.each = each;
    run.send = allocate(ranks, each);
    run.recv = allocate(ranks, each);
    for (int r = 0; r < ranks; r++) {
        run.bytes[r] = each;
        run.row_bytes[r] = each / rows;
        run.targets[r] = (rank + ranks / 2 + r) % ranks;
    }
    sinew_layout send = {.data = run.send, .bytes = run.bytes};
    sinew_layout recv = {.data = run.recv, .bytes = run.bytes};
    check(sinew_plan_alltoallv(world, &send, &recv, &run.contiguous));
    send.row_bytes = recv.row_bytes = run.row_bytes;
    send.stride = recv.stride = each / rows * ranks;
    check(sinew_plan_alltoallv(world, &send, &recv, &run.strided));
    check(sinew_exchange(world, run.send, run.bytes, NULL, &run.answered, NULL));
}

static void measure(struct figures *figures)
{
    set_up(figures->each);
    time_in_turns(forms, FORMS, figures->seconds);

    double length = figures->seconds[0];
    run.steps_of_work = 1000000;
    run.steps_of_work = (long)(1000000 * length / time_batch(work, 4));
    run.nap = (struct timespec){(time_t)length, (long)(length * 1e9) % 1000000000};
    figures->behind_work = percent_hidden(work, post_around_work);
    figures->behind_sleep = percent_hidden(nap, post_around_nap);

    check(sinew_plan_free(run.contiguous));
    check(sinew_plan_free(run.strided));
    free(run.send);
    free(run.recv);
}

static void print(const struct figures *first, const struct figures *end)
{
    printf("%d ranks, microseconds per call\n%-20s", ranks, "bytes per block");
    for (const struct figures *f = first; f < end; f++) printf(" %10zu", f->each);
    for (int i = 0; i < FORMS; i++) {
        printf("\n%-20s", forms[i].name);
        for (const struct figures *f = first; f < end; f++) printf(" %10.2f", f->seconds[i] * 1e6);
    }
    printf("\n%-20s", "hidden behind work");
    for (const struct figures *f = first; f < end; f++) printf(" %9.0f%%", f->behind_work);
    printf("\n%-20s", "hidden behind sleep");
    for (const struct figures *f = first; f < end; f++) printf(" %9.0f%%", f->behind_sleep);
    printf("\n");
}

static size_t parse_count(const char *text)
{
    char *end = NULL;
    long long count = strtoll(text, &end, 10);
    if (*end || count < 1) error(2, 0, "\"%s\" is not a whole number above 0", text);
    return count;
}

int main(int argc, char **argv)
{
    int option = 0;
    while ((option = getopt(argc, argv, "t:")) == 't')
        batch_seconds = (double)parse_count(optarg) / 1e3;
    if (option != -1 || argc - optind > MAX_SIZES)
        error(2, 0, "usage: alltoall [-t MILLISECONDS] [BYTES]..., with up to %d sizes", MAX_SIZES);
    struct figures figures[MAX_SIZES] = {{.each = 64}, {.each = 4096}, {.each = 262144}};
    int count = optind < argc ? argc - optind : 3;
    for (int i = optind; i < argc; i++) figures[i - optind].each = parse_count(argv[i]);

    check(sinew_init(NULL, &world));
    rank = sinew_rank(world);
    ranks = sinew_size(world);
    run.bytes = allocate(ranks, sizeof *run.bytes);
    run.row_bytes = allocate(ranks, sizeof *run.row_bytes);
    run.targets = allocate(ranks, sizeof *run.targets);
    for (int i = 0; i < count; i++) measure(&figures[i]);
    if (rank == 0) print(figures, figures + count);

    sinew_inbox_free(&run.inbox);
    sinew_inbox_free(&run.answered);
    free(run.bytes);
    free(run.row_bytes);
    free(run.targets);
    check(sinew_finalize(world));
    return EXIT_SUCCESS;
}
