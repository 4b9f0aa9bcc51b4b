/* Times collectives through Sinew or, built with -DWITH_MPI, through an MPI library.
 *
 *     sinew-run -n 4 bench/collectives [NAME:BYTES]...
 *     mpicc -O2 -DWITH_MPI bench/collectives.c -o collectives-mpi
 *
 * BYTES is one rank's block, of doubles that are summed. Each call writes every cache line of its
 * input and reads every line of its output, and the root moves on by one. A figure is the median,
 * over five batches, of the slowest rank's microseconds per call. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCHES = 5, LINE = 8 /* doubles */ };

#define BATCH_SECONDS 0.008

static int rank, ranks, root;
static size_t count, bytes;
static double *in, *out;

static _Noreturn void quit(const char *why)
{
    fprintf(stderr, "rank %d: %s\n", rank, why);
    exit(EXIT_FAILURE);
}

#ifdef WITH_MPI
#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define SUM MPI_DOUBLE, MPI_SUM
#define BLOCKS out, (int)bytes, MPI_BYTE, in, (int)bytes, MPI_BYTE
#define EITHER(sinew, mpi) (mpi)
typedef int length;
static MPI_Comm made;
#else
#include <sinew.h>

#define SUM SINEW_FLOAT64, SINEW_SUM
#define EITHER(sinew, mpi) ((sinew) == SINEW_OK ? (void)0 : quit(sinew_last_error()))
typedef size_t length;
static sinew_comm *world, *made;
#endif

static length *sizes, *offsets;

#define CASE(name, sinew, mpi)                                                                     \
    static void name(void)                                                                         \
    {                                                                                              \
        EITHER(sinew, mpi);                                                                        \
    }

CASE(barrier, sinew_barrier(world, NULL), MPI_Barrier(WORLD))
CASE(bcast, sinew_bcast(world, rank == root ? out : in, bytes, root, NULL),
     MPI_Bcast(rank == root ? out : in, (int)bytes, MPI_BYTE, root, WORLD))
CASE(allreduce, sinew_allreduce(world, out, in, count, SUM, NULL),
     MPI_Allreduce(out, in, (int)count, SUM, WORLD))
CASE(reduce, sinew_reduce(world, out, in, count, SUM, root, NULL),
     MPI_Reduce(out, in, (int)count, SUM, root, WORLD))
CASE(reduce_scatter, sinew_reduce_scatter(world, out, in, count, SUM, NULL),
     MPI_Reduce_scatter_block(out, in, (int)count, SUM, WORLD))
CASE(scan, sinew_scan(world, out, in, count, SUM, NULL), MPI_Scan(out, in, (int)count, SUM, WORLD))
CASE(exscan, sinew_exscan(world, out, in, count, SUM, NULL),
     MPI_Exscan(out, in, (int)count, SUM, WORLD))
CASE(gather, sinew_gather(world, out, in, bytes, root, NULL), MPI_Gather(BLOCKS, root, WORLD))
CASE(gatherv, sinew_gatherv(world, out, bytes, in, sizes, offsets, root, NULL),
     MPI_Gatherv(out, (int)bytes, MPI_BYTE, in, sizes, offsets, MPI_BYTE, root, WORLD))
CASE(scatter, sinew_scatter(world, out, in, bytes, root, NULL), MPI_Scatter(BLOCKS, root, WORLD))
CASE(scatterv, sinew_scatterv(world, out, sizes, offsets, in, bytes, root, NULL),
     MPI_Scatterv(out, sizes, offsets, MPI_BYTE, in, (int)bytes, MPI_BYTE, root, WORLD))
CASE(allgather, sinew_allgather(world, out, in, bytes, NULL), MPI_Allgather(BLOCKS, WORLD))
CASE(allgatherv, sinew_allgatherv(world, out, in, sizes, offsets, NULL),
     MPI_Allgatherv(out, (int)bytes, MPI_BYTE, in, sizes, offsets, MPI_BYTE, WORLD))

static void split(void)
{
    EITHER(sinew_comm_split(world, rank % 2, 0, &made), MPI_Comm_split(WORLD, rank % 2, 0, &made));
    EITHER(sinew_comm_free(made), MPI_Comm_free(&made));
}

/* How many blocks a rank gives or gets. */
enum share { NONE, ONE, ALL };

static const struct collective {
    const char *name;
    void (*call)(void);
    enum share gives[2], gets[2]; /* away from the root, and at it */
} collectives[] = {
    {"barrier", barrier, {NONE, NONE}, {NONE, NONE}},
    {"bcast", bcast, {NONE, ONE}, {ONE, NONE}},
    {"allreduce", allreduce, {ONE, ONE}, {ONE, ONE}},
    {"reduce", reduce, {ONE, ONE}, {NONE, ONE}},
    {"reduce_scatter", reduce_scatter, {ALL, ALL}, {ONE, ONE}},
    {"scan", scan, {ONE, ONE}, {ONE, ONE}},
    {"exscan", exscan, {ONE, ONE}, {ONE, ONE}},
    {"gather", gather, {ONE, ONE}, {NONE, ALL}},
    {"gatherv", gatherv, {ONE, ONE}, {NONE, ALL}},
    {"scatter", scatter, {NONE, ALL}, {ONE, ONE}},
    {"scatterv", scatterv, {NONE, ALL}, {ONE, ONE}},
    {"allgather", allgather, {ONE, ONE}, {ALL, ALL}},
    {"allgatherv", allgatherv, {ONE, ONE}, {ALL, ALL}},
    {"split", split, {NONE, NONE}, {NONE, NONE}},
};

static size_t doubles_in(const enum share shares[2])
{
    enum share share = shares[rank == root];
    return count * (share == ALL ? (size_t)ranks : share);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static volatile double consumed;

static double time_calls(const struct collective *collective, int calls)
{
    barrier();
    double start = now();
    for (int call = 0; call < calls; call++) {
        root = call % ranks;
        for (size_t i = 0, end = doubles_in(collective->gives); i < end; i += LINE) out[i] = call;
        collective->call();
        double sum = 0;
        for (size_t i = 0, end = doubles_in(collective->gets); i < end; i += LINE) sum += in[i];
        consumed = sum;
    }
    double seconds = now() - start;
    EITHER(sinew_allreduce(world, SINEW_IN_PLACE, &seconds, 1, SINEW_FLOAT64, SINEW_MAX, NULL),
           MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD));
    return seconds;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static const struct collective *parse(const char *text)
{
    size_t letters = strcspn(text, ":");
    char *end = "";
    bytes = text[letters] ? strtoul(text + letters + 1, &end, 10) : 0;
    count = bytes / sizeof(double);
    if (*end || bytes % sizeof(double) || bytes > (1U << 30) / ranks)
        quit("BYTES must be a multiple of 8, and at most 1 GiB over all ranks");
    for (size_t i = 0; i < sizeof collectives / sizeof *collectives; i++)
        if (strlen(collectives[i].name) == letters && !memcmp(collectives[i].name, text, letters))
            return &collectives[i];
    quit("NAME must be split, or a collective such as reduce_scatter");
}

static void measure(const char *text)
{
    const struct collective *collective = parse(text);
    in = calloc(count * ranks + 1, sizeof *in);
    out = calloc(count * ranks + 1, sizeof *out);
    sizes = calloc(2L * ranks, sizeof *sizes);
    if (!in || !out || !sizes) quit("out of memory");
    offsets = sizes + ranks;
    for (int r = 0; r < ranks; r++) {
        sizes[r] = (length)bytes;
        offsets[r] = (length)(r * bytes);
    }
    int calls = ranks;
    time_calls(collective, calls);
    while (time_calls(collective, calls) < BATCH_SECONDS) calls *= 2;
    double batches[BATCHES];
    for (int i = 0; i < BATCHES; i++) batches[i] = time_calls(collective, calls) / calls;
    qsort(batches, BATCHES, sizeof *batches, by_value);
    if (rank == 0) printf("%-24s %10.3f\n", text, 1e6 * batches[BATCHES / 2]);
    free(in);
    free(out);
    free(sizes);
}

int main(int argc, char **argv)
{
    static const char *const usual[] = {
        "reduce:8",   "reduce:65536",  "reduce_scatter:8", "reduce_scatter:16384", "scan:8",
        "scan:65536", "exscan:8",      "gather:8",         "gather:16384",         "gatherv:1024",
        "scatter:8",  "scatter:16384", "scatterv:1024",    "allgatherv:1024",      "split"};
    EITHER(sinew_init(NULL, &world), MPI_Init(&argc, &argv));
    EITHER((rank = sinew_rank(world), SINEW_OK), MPI_Comm_rank(WORLD, &rank));
    EITHER((ranks = sinew_size(world), SINEW_OK), MPI_Comm_size(WORLD, &ranks));
    for (int i = 1; i < argc; i++) measure(argv[i]);
    for (size_t i = 0; argc == 1 && i < sizeof usual / sizeof *usual; i++) measure(usual[i]);
    EITHER(sinew_finalize(world), MPI_Finalize());
    return EXIT_SUCCESS;
}
