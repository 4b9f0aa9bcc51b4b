#include "sim/memory.h"

#include "coll/kernels.h"
#include "sim/ranks.h"
#include "support/testing.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SHARED_BYTES (MIB * MIB)

/* A copy's call and its share of the loop around it. */
#define COPY_START 2.0
#define ALLOCATION 20.0

/* How many misses a core has under way when it writes, or reads lines in order. */
#define STREAMED_MISSES 16

/* And when it reads scattered lines, with no more work between them than it can look ahead. */
#define SCATTERED_MISSES 4
#define LOOK_AHEAD 30.0

/* Some of a host's ranks, as one bit each. */
typedef unsigned __int128 rank_set;
_Static_assert(sizeof(rank_set) * 8 >= HOST_RANKS_MAX, "each rank of a host has a bit");

#define SETS_BYTES (SHARED_BYTES / CACHE_LINE * sizeof(rank_set))

static struct shared {
    char *start;
    size_t used;
    rank_set *holders;  /* by line: who has it in cache, */
    rank_set *watchers; /* and who has polled it since another rank's last atomic store */
} shared;

static void *map_lazily(size_t bytes)
{
    void *space = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT_THAT(space != MAP_FAILED, "cannot reserve %zu bytes of address space: %m", bytes);
    madvise(space, bytes, MADV_NOHUGEPAGE);
    madvise(space, bytes, MADV_DONTDUMP);
    return space;
}

void memory_begin_job(void)
{
    shared = (struct shared){map_lazily(SHARED_BYTES), .holders = map_lazily(SETS_BYTES),
                             .watchers = map_lazily(SETS_BYTES)};
    shared_reserve(1); /* so that every line in use has one before it */
}

void memory_end_job(void)
{
    munmap(shared.start, SHARED_BYTES);
    munmap(shared.holders, SETS_BYTES);
    munmap(shared.watchers, SETS_BYTES);
    shared = (struct shared){0};
}

char *shared_reserve(size_t bytes)
{
    EXPECT_THAT(bytes <= SHARED_BYTES - shared.used, "the ranks share too much memory");
    char *start = shared.start + shared.used;
    shared.used += round_up(bytes, getpagesize());
    return start;
}

void shared_discard(void *data, size_t bytes)
{
    madvise(data, bytes, MADV_DONTNEED);
}

static bool is_shared(const volatile void *data)
{
    return (uintptr_t)data - (uintptr_t)shared.start < shared.used;
}

static size_t line_of(const volatile void *data)
{
    return ((const volatile char *)data - shared.start) / CACHE_LINE;
}

static rank_set own_bit(void)
{
    return (rank_set)1 << sim.running->local;
}

/* These three return the time that it takes. */
static double miss(void)
{
    bool overlaps = job_time() - sim.running->last_miss < LOOK_AHEAD;
    double wait = sim.machine->hop / (overlaps ? SCATTERED_MISSES : 1);
    sim.running->last_miss = job_time() + wait;
    return wait;
}

static double read_lines(const volatile char *data, size_t bytes)
{
    rank_set own = own_bit();
    double wait = 0;
    rank_set *last = &shared.holders[line_of(data + bytes - 1)];
    for (rank_set *line = &shared.holders[line_of(data)]; line <= last; line++) {
        if (!(*line & own)) wait += line[-1] & own ? sim.machine->hop / STREAMED_MISSES : miss();
        *line |= own;
    }
    return wait;
}

static double write_lines(volatile char *data, size_t bytes)
{
    rank_set own = own_bit();
    double wait = 0;
    rank_set *last = &shared.holders[line_of(data + bytes - 1)];
    for (rank_set *line = &shared.holders[line_of(data)]; line <= last; line++) {
        if (*line & ~own) wait += sim.machine->hop / STREAMED_MISSES;
        *line = own;
    }
    return wait;
}

/* Combining two operands is charged as a copy that reads both. */
static void charge_pass(void *to, const void *left, const void *right, size_t bytes)
{
    if (!bytes || !sim.running) return;
    double copying = (double)bytes / sim.machine->copy_rate;
    double waiting = is_shared(left) ? read_lines(left, bytes) : 0;
    if (is_shared(right)) waiting += read_lines(right, bytes);
    if (is_shared(to)) waiting += write_lines(to, bytes);
    rank_spend(COPY_START + (copying > waiting ? copying : waiting));
}

void *sim_copy(void *to, const void *from, size_t bytes)
{
    charge_pass(to, from, NULL, bytes);
    return bytes ? memmove(to, from, bytes) : to;
}

/* The linker sends the library's calls to the second. */
__typeof__(kernel_find) __real_kernel_find, __wrap_kernel_find;

static void run_kernel(void *result, const void *left, const void *right, size_t count)
{
    charge_pass(result, left, right, count * kernel_element_bytes[sim.running->reduced_type]);
    __real_kernel_find(sim.running->reduced_type, sim.running->reducing_op)(result, left, right,
                                                                            count);
}

/* A simulated rank runs one reduction at a time. */
kernel *__wrap_kernel_find(sinew_type type, sinew_op op)
{
    sim.running->reduced_type = type;
    sim.running->reducing_op = op;
    return __real_kernel_find(type, op) ? run_kernel : NULL;
}

void *sim_load(const volatile void *word)
{
    if (!is_shared(word)) return (void *)word;
    rank_let_others_catch_up();
    size_t line = line_of(word);
    if (!(shared.holders[line] & own_bit())) rank_spend(miss());
    shared.holders[line] |= own_bit();
    shared.watchers[line] |= own_bit();
    return (void *)word;
}

void *sim_store(volatile void *word)
{
    if (!is_shared(word)) return (void *)word;
    rank_let_others_catch_up();
    /* A real rank would be spinning on the word. */
    const struct host *host = sim.running->host;
    rank_set watchers = shared.watchers[line_of(word)] & ~own_bit();
    shared.watchers[line_of(word)] &= own_bit(); /* it may be polling another word of the line */
    for (int local = 0; watchers; local++, watchers >>= 1)
        if (watchers & 1) rank_wake(host->ranks[local]);
    rank_spend(write_lines(word, 1));
    return (void *)word;
}

void memory_count(int64_t bytes)
{
    if (!sim.running) return;
    struct usage *usage = job_usage();
    usage->memory += bytes;
    if (usage->memory > usage->peak_memory) usage->peak_memory = usage->memory;
}

void *sim_allocated(void *memory)
{
    if (sim.running) rank_spend(ALLOCATION);
    memory_count((int64_t)malloc_usable_size(memory));
    return memory;
}

void *sim_reallocate(void *memory, size_t count, size_t bytes_each)
{
    int64_t before = (int64_t)malloc_usable_size(memory);
    void *moved = reallocarray(memory, count, bytes_each);
    if (moved) memory_count(-before);
    return sim_allocated(moved);
}

void sim_free(void *memory)
{
    memory_count(-(int64_t)malloc_usable_size(memory));
    free(memory);
}

int sim_unmap(void *data, size_t bytes)
{
    return is_shared(data) ? 0 : munmap(data, bytes);
}
