/* The registration cache, over a double of an adapter that counts and dates its registrations. */
#include "mem/cache.h"
#include "support/testing.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNIT (256 * KIB)

struct dated_region {
    struct region region;
    uint64_t date;
};

static atomic_uint_fast64_t today;
static size_t registrations, locked, ever_locked, lock_limit;
static struct cache cache;

static int register_region(struct transport *transport, void *base, size_t bytes, unsigned access,
                           struct region **region)
{
    (void)transport;
    EXPECT_EQUAL(access, ACCESS_REMOTE_READ);
    if (locked + bytes > lock_limit) return SINEW_ERR_MEMORY;
    struct dated_region *dated = allocate(sizeof *dated);
    *dated = (struct dated_region){{.base = base, .bytes = bytes}, today};
    *region = &dated->region;
    registrations++;
    locked += bytes;
    ever_locked += bytes;
    return SINEW_OK;
}

static void deregister_region(struct transport *transport, struct region *region)
{
    (void)transport;
    locked -= region->bytes;
    free(region);
}

static const struct transport_ops ops = {.register_region = register_region,
                                         .deregister_region = deregister_region};
static struct transport adapter = {.ops = &ops};

static void open_cache(void)
{
    lock_limit = SIZE_MAX;
    cache_open(&cache, &adapter, 0, 1);
    cache.limit = cache.lockable = SIZE_MAX; /* whatever this user's limits are */
}

static void close_cache(void)
{
    cache_close(&cache);
    EXPECT_EQUAL(locked, 0);
}

static char *map_at(void *address, size_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    char *data = mmap(address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    EXPECT(data != MAP_FAILED);
    return data;
}

/* Gives the date of the registration that a transfer would use. */
static uint64_t use(const char *data, size_t bytes)
{
    struct pin *pin = NULL;
    EXPECT_OK(cache_acquire(&cache, data, bytes, &pin));
    EXPECT(range_contains(range_of(pin->region->base, pin->region->bytes), range_of(data, bytes)));
    uint64_t date = container_of(pin->region, struct dated_region, region)->date;
    cache_release(&cache, pin);
    return date;
}

static bool hits(const char *data, size_t bytes)
{
    uint64_t now = ++today;
    return use(data, bytes) < now;
}

START_TEST(registers_once_and_merges)
{
    char *data = map_at(NULL, 4 * UNIT);
    EXPECT(!hits(data + 10, UNIT));
    EXPECT(hits(data + 10, UNIT) && hits(data + 5000, 1));
    EXPECT(!hits(data + 2 * UNIT, UNIT));
    EXPECT(!hits(data + UNIT / 2, 2 * UNIT));
    EXPECT(hits(data, 3 * UNIT));
    EXPECT(cache.counts.hits == 3 && cache.counts.misses == 3 && cache.counts.entries == 1);
    EXPECT(registrations == 3 && locked == 3 * UNIT && cache.counts.bytes == locked);
}
END_TEST

START_TEST(a_sweep_costs_in_proportion)
{
    enum { STEP = 10000, STEPS = 10000 };
    char *data = map_at(NULL, (size_t)STEP * STEPS);
    for (size_t i = 0; i < STEPS; i++) use(data + i * STEP, STEP);
    EXPECT(ever_locked < 6 * (size_t)STEP * STEPS);
    for (size_t i = 0; i < STEPS; i++) EXPECT(hits(data + i * STEP, STEP));
}
END_TEST

START_TEST(evicts_the_least_recent_but_spares_what_is_in_use)
{
    cache.limit = 3 * UNIT;
    char *data = map_at(NULL, 8 * UNIT);
    for (size_t i = 0; i < 3; i++) use(data + i * UNIT, UNIT);
    EXPECT(hits(data, UNIT));
    use(data + 3 * UNIT, UNIT);
    EXPECT(cache.counts.evictions == 1 && locked == 3 * UNIT);
    EXPECT(hits(data, UNIT) && hits(data + 2 * UNIT, UNIT) && !hits(data + UNIT, UNIT));

    struct pin *pin = NULL;
    EXPECT_OK(cache_acquire(&cache, data, UNIT, &pin));
    use(data + 4 * UNIT, 3 * UNIT);
    EXPECT(locked == 4 * UNIT && pin->region->base == data);
    cache_release(&cache, pin);
    EXPECT(!hits(data, 4 * UNIT) && !hits(data, 4 * UNIT));
    EXPECT_EQUAL(locked, 3 * UNIT);
}
END_TEST

START_TEST(makes_room_when_the_adapter_refuses)
{
    lock_limit = 2 * UNIT;
    char *data = map_at(NULL, 8 * UNIT);
    for (size_t i = 0; i < 8; i++) use(data + i * UNIT, UNIT);
    EXPECT(hits(data + 6 * UNIT, UNIT) && hits(data + 7 * UNIT, UNIT));
}
END_TEST

START_TEST(keeps_within_the_memlock_limit_and_names_it)
{
    size_t limit = _i ? 8 * MIB : 64 * KIB;
    struct rlimit before;
    EXPECT_OK(getrlimit(RLIMIT_MEMLOCK, &before));
    limit = min_size(limit, before.rlim_max);
    EXPECT_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, before.rlim_max}));
    /* Root is exempt. */
    uid_t user = geteuid();
    if (user == 0) EXPECT_OK(seteuid(65534));
    cache_open(&cache, &adapter, 0, 1);
    EXPECT_OK(seteuid(user));
    lock_limit = limit;

    char *data = map_at(NULL, 64 * MIB);
    for (size_t i = 0; i < 16; i++) use(data + i * limit / 4, limit / 4);
    EXPECT_EQUAL(locked, limit / 2);
    struct pin *pin = NULL;
    EXPECT_EQUAL(cache_acquire(&cache, data, 64 * MIB, &pin), SINEW_ERR_MEMORY);
    EXPECT(strstr(sinew_last_error(), "RLIMIT_MEMLOCK") && locked == limit / 2);
}
END_TEST

enum {
    UNMAP,
    RAW_UNMAP,
    MAP_OVER,
    MOVE_AWAY,
    MOVE_ONTO,
    MOVE_PAGES,
    DISCARD,
    FREE_LAZILY,
    CHANGES
};

static void change(int how, char *data, size_t bytes)
{
    int moving = MREMAP_MAYMOVE | MREMAP_FIXED;
    char *elsewhere = map_at(NULL, bytes);
    if (how == UNMAP) EXPECT_OK(munmap(data, bytes));
    if (how == RAW_UNMAP) EXPECT_OK(syscall(SYS_munmap, data, bytes));
    if (how == MOVE_AWAY) EXPECT(mremap(data, bytes, bytes, moving, elsewhere) == elsewhere);
    if (how <= MOVE_AWAY) map_at(data, bytes);
    if (how == MOVE_ONTO) EXPECT(mremap(elsewhere, bytes, bytes, moving, data) == data);
    if (how == MOVE_PAGES)
        EXPECT(mremap(data, bytes, bytes, moving | MREMAP_DONTUNMAP, elsewhere) == elsewhere);
    if (how == DISCARD) EXPECT_OK(madvise(data, bytes, MADV_DONTNEED));
    if (how == FREE_LAZILY) EXPECT_OK(madvise(data, bytes, MADV_FREE));
}

START_TEST(forgets_memory_whose_pages_changed)
{
    char *data = map_at(NULL, 2 * UNIT);
    use(data + UNIT, UNIT);
    for (size_t round = 1; round <= 3; round++) {
        EXPECT(!hits(data, UNIT) && hits(data, UNIT));
        change(_i, data + UNIT / 2, round * getpagesize());
        cache_tidy(&cache);
        EXPECT(cache.counts.invalidations == round && locked == UNIT);
    }
    EXPECT(!hits(data, UNIT) && hits(data + UNIT, UNIT));
}
END_TEST

START_TEST(survives_more_changes_than_the_log_holds)
{
    char *data = map_at(NULL, 2 * UNIT);
    use(data, UNIT);
    change(DISCARD, data, UNIT);
    for (int i = 0; i < 1100; i++) EXPECT_OK(madvise(data + UNIT, UNIT, MADV_DONTNEED));
    EXPECT(!hits(data, UNIT));
}
END_TEST

START_TEST(leaves_a_mapping_whole)
{
    char *data = map_at(NULL, 4 * UNIT);
    use(data + UNIT, UNIT);
    EXPECT(mremap(data, 4 * UNIT, 8 * UNIT, MREMAP_MAYMOVE) != MAP_FAILED);
}
END_TEST

START_TEST(never_keeps_memory_that_can_change_unseen)
{
    int file = memfd_create("test", 0);
    int segment = shmget(IPC_PRIVATE, UNIT, 0600);
    EXPECT(file >= 0 && segment >= 0 && ftruncate(file, UNIT) == 0);
    char *half_shared = map_at(NULL, UNIT);
    char *kinds[] = {mmap(NULL, UNIT, PROT_WRITE, MAP_SHARED, file, 0),
                     mmap(NULL, UNIT, PROT_WRITE, MAP_PRIVATE, file, 0),
                     mmap(NULL, UNIT, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
                     shmat(segment, NULL, 0), half_shared};
    EXPECT_OK(shmctl(segment, IPC_RMID, NULL));
    EXPECT(mmap(half_shared + UNIT / 2, UNIT / 2, PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) !=
           MAP_FAILED);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        EXPECT(kinds[i] != MAP_FAILED);
        EXPECT(!hits(kinds[i], UNIT) && !hits(kinds[i], UNIT) && locked == 0);
    }
}
END_TEST

START_TEST(a_child_inherits_no_entry)
{
    char *data = map_at(NULL, UNIT);
    use(data, UNIT);
    pid_t child = fork();
    if (child == 0) {
        change(UNMAP, data, UNIT);
        bool right = !hits(data, UNIT);
        right &= !hits(data, UNIT); /* nor does the miss make an entry */
#ifndef __SANITIZE_THREAD__         /* which forbids threads after a fork */
        open_cache();
        right = right && !hits(data, UNIT) && hits(data, UNIT);
#endif
        _exit(!right);
    }
    int status = 0;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    change(DISCARD, data, UNIT);
    EXPECT(!hits(data, UNIT) && hits(data, UNIT));
}
END_TEST

static void *map_use_and_unmap(void *context_lock)
{
    for (int round = 0; round < 400; round++) {
        char *data = map_at(NULL, UNIT);
        uint64_t mapped = ++today;
        pthread_mutex_lock(context_lock);
        EXPECT(use(data, UNIT) >= mapped);
        pthread_mutex_unlock(context_lock);
        memset(data, 1, UNIT); /* so that unmapping takes a while */
        EXPECT_OK(munmap(data, UNIT));
    }
    return NULL;
}

START_TEST(is_not_fooled_when_another_thread_reuses_the_address)
{
    pthread_mutex_t context_lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        EXPECT_OK(pthread_create(&threads[i], NULL, map_use_and_unmap, &context_lock));
    for (size_t i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
    EXPECT(cache.counts.invalidations > 0);
}
END_TEST

/* The sanitizers bring their own allocator. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define CAN_TEST_ALLOCATORS

/* Memory that has lost its mark has new pages, and must be registered anew. */
START_TEST(follows_free_and_malloc)
{
    int replaced = 0;
    uintptr_t spot = 0;
    for (size_t round = 0; round < 60; round++) {
        size_t bytes = round < 40 ? (1 + round / 10) * MIB : 40 * MIB;
        char *volatile data = malloc(bytes);
        EXPECT(data);
        bool is_reused = range_contains(range_of(data, bytes), range_of((void *)spot, UNIT));
        if (!is_reused) spot = (uintptr_t)data + bytes / 2;
        volatile char *mark = (char *)spot;
        bool hit = hits((char *)spot, UNIT);
        if (is_reused && *mark != 1) {
            EXPECT(!hit);
            replaced++;
        }
        *mark = 1;
        free(data);
    }
    EXPECT(replaced > 0);
}
END_TEST

START_TEST(follows_jemalloc)
{
    EXPECT_THAT(shell("export LD_PRELOAD=libjemalloc.so.2; grep -q jemalloc /proc/self/maps") == 0,
                "this test needs libjemalloc.so.2");
    EXPECT_OK(shell("LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0 "
                    "CK_RUN_CASE=allocator /proc/%d/exe",
                    getpid()));
}
END_TEST
#endif

static TCase *add_case(Suite *suite, const char *name)
{
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, open_cache, close_cache);
    tcase_set_timeout(tests, 120);
    suite_add_tcase(suite, tests);
    return tests;
}

int main(void)
{
    struct watch watch;
    if (!watch_open(&watch)) return puts("skipped: userfaultfd cannot watch memory here"), 77;
    watch_close(&watch);

    Suite *suite = suite_create("cache");
    TCase *tests = add_case(suite, "limits");
    tcase_add_test(tests, registers_once_and_merges);
    tcase_add_test(tests, a_sweep_costs_in_proportion);
    tcase_add_test(tests, evicts_the_least_recent_but_spares_what_is_in_use);
    tcase_add_test(tests, makes_room_when_the_adapter_refuses);
    tcase_add_loop_test(tests, keeps_within_the_memlock_limit_and_names_it, 0, 2);
    tests = add_case(suite, "changes");
    tcase_add_loop_test(tests, forgets_memory_whose_pages_changed, 0, CHANGES);
    tcase_add_test(tests, survives_more_changes_than_the_log_holds);
    tcase_add_test(tests, leaves_a_mapping_whole);
    tcase_add_test(tests, never_keeps_memory_that_can_change_unseen);
    tcase_add_test(tests, a_child_inherits_no_entry);
    tcase_add_test(add_case(suite, "race"), is_not_fooled_when_another_thread_reuses_the_address);
#ifdef CAN_TEST_ALLOCATORS
    tcase_add_test(add_case(suite, "allocator"), follows_free_and_malloc);
    tcase_add_test(add_case(suite, "jemalloc"), follows_jemalloc);
#endif
    return testing_run(srunner_create(suite));
}
