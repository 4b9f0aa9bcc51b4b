/* The floors under the p2p suite of yardstick.c: its work, between two processes on cores 0 and 1,
 * with nothing but two copies and a flag. There is no matching, no header and no rendezvous, and
 * of the library only its copying loops. Prints "CASE microseconds", for the fastest design. */
#include "util/clock.h"
#include "util/copy.h"

#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WINDOW = 64, CELLS = 256, INLINE = 56, BATCHES = 7 };
#define RING MIB
#define PIECE (16 * KIB)
#define MOST (4 * MIB)

struct cell {
    _Alignas(CACHE_LINE) atomic_size_t stamp;
    char payload[INLINE];
};

struct lane {
    _Alignas(2 * CACHE_LINE) atomic_size_t bytes_read;
    _Alignas(2 * CACHE_LINE) struct cell cells[CELLS];
    _Alignas(4096) char ring[RING];
};

/* One design has a ring each way. In the other, an answer goes where its question lay. */
static bool answers_in_place;

static struct lane *lanes;
static int rank;
static char *out, *in;
static size_t cells_written, cells_read, bytes_written, bytes_read, receipt;
static struct handoff handoff;
static volatile unsigned sink;

/* Each piece has a whole number of lines, and none wraps. */
static char *place(int writer, size_t *position, size_t offset, size_t bytes)
{
    if (answers_in_place) return lanes->ring + offset;
    if (*position % RING + bytes > RING) *position = round_up(*position, RING);
    char *start = lanes[writer].ring + *position % RING;
    *position += round_up(bytes, CACHE_LINE);
    return start;
}

static void put_piece(const char *data, size_t offset, size_t bytes)
{
    struct lane *lane = &lanes[rank];
    struct cell *cell = &lane->cells[cells_written % CELLS];
    char *room = bytes <= INLINE ? cell->payload : place(rank, &bytes_written, offset, bytes);
    while (bytes_written - receipt > RING) receipt = atomic_load(&lane->bytes_read), cpu_relax();
    if (answers_in_place)
        copy_bytes(room, data + offset, bytes);
    else
        handoff_copy(&handoff, room, data + offset, bytes);
    atomic_store_explicit(&cell->stamp, ++cells_written, memory_order_release);
}

static void take_piece(char *data, size_t offset, size_t bytes)
{
    struct lane *lane = &lanes[!rank];
    const struct cell *cell = &lane->cells[cells_read++ % CELLS];
    while (atomic_load_explicit(&cell->stamp, memory_order_acquire) != cells_read) cpu_relax();
    copy_bytes(data + offset,
               bytes <= INLINE ? cell->payload : place(!rank, &bytes_read, offset, bytes), bytes);
    atomic_store_explicit(&lane->bytes_read, bytes_read, memory_order_release);
}

/* `count` messages from `sender`, which writes each line of them first. The other reads each. */
static void pass(int sender, size_t bytes, size_t count)
{
    for (size_t at = 0; rank == sender && at < bytes * count; at += CACHE_LINE)
        out[at] = (char)cells_written;
    for (size_t i = 0; i < count; i++)
        for (size_t offset = 0; offset < bytes; offset += PIECE)
            if (rank == sender)
                put_piece(out + i * bytes, offset, min_size(bytes - offset, PIECE));
            else
                take_piece(in + i * bytes, offset, min_size(bytes - offset, PIECE));
    if (rank == sender) return;
    unsigned sum = 0;
    for (size_t at = 0; at < bytes * count; at += CACHE_LINE) sum += (unsigned char)in[at];
    sink = sum;
    /* The top bit is never set. It keeps the prefetch from running before the data has come. */
    prefetch_to_write(&lanes[rank].cells[(cells_written + (sum >> 31)) % CELLS]);
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Microseconds per message: the median of some batches, as in yardstick.c. */
static double time_case(size_t bytes, bool is_stream)
{
    size_t messages = is_stream ? WINDOW : 2;
    size_t steps = 64 * MIB / ((bytes + KIB) * messages) + 1;
    double batches[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        int64_t start = clock_now();
        for (size_t step = 0; step < steps; step++) {
            pass(0, bytes, is_stream ? WINDOW : 1);
            pass(1, is_stream ? 1 : bytes, 1);
        }
        batches[batch] = (double)(clock_now() - start) / MICROSECOND / (double)(steps * messages);
    }
    qsort(batches, BATCHES, sizeof *batches, by_value);
    return batches[BATCHES / 2];
}

static void report(size_t bytes, bool is_stream)
{
    answers_in_place = false;
    double best = time_case(bytes, is_stream);
    if (!is_stream) {
        answers_in_place = true;
        double other = time_case(bytes, false);
        best = other < best ? other : best;
    }
    if (rank == 0) printf("%s:%zu %.3f\n", is_stream ? "stream" : "pingpong", bytes, best);
}

int main(void)
{
    lanes = mmap(NULL, 2 * sizeof *lanes, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    out = malloc(MOST);
    in = malloc(MOST);
    if (lanes == MAP_FAILED || !out || !in) err(EXIT_FAILURE, "cannot allocate");
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) || !CPU_ISSET(0, &cores) ||
        !CPU_ISSET(1, &cores))
        errx(EXIT_FAILURE, "it needs cores 0 and 1");
    pid_t child = fork();
    if (child < 0) err(EXIT_FAILURE, "cannot fork");
    rank = child == 0;
    if (rank == 1) prctl(PR_SET_PDEATHSIG, SIGKILL);
    CPU_ZERO(&cores);
    CPU_SET(rank, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
    memset(out, 1, MOST);
    memset(in, 1, MOST);

    static const size_t pingpongs[] = {8, 512, 4 * KIB, 64 * KIB, MIB};
    static const size_t streams[] = {8, 512, 64 * KIB};
    for (size_t i = 0; i < COUNT_OF(pingpongs); i++) report(pingpongs[i], false);
    for (size_t i = 0; i < COUNT_OF(streams); i++) report(streams[i], true);
    if (rank == 0) wait(NULL);
    return EXIT_SUCCESS;
}
