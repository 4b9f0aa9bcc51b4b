/* Rank 1 is refused something. The job works, or every rank gets an error that says why. */
#include "core/peer.h"
#include "fail/lives.h"
#include "fail/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum outcome { WORKED, EXPLAINED, WAS_TOLD };

/* In this process alone. */
static void deny(long call, int error)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    EXPECT_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    EXPECT_OK(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(steps), steps}));
}

/* Gives the first error, and leaves it in `text`. */
static int try_to_work(int steps, char text[512])
{
    int result = world ? SINEW_OK : sinew_init(NULL, &world);
    struct workload work;
    if (result == SINEW_OK) {
        result = workload_open(&work, world, 1);
        for (int step = 0; result == SINEW_OK && step < steps; step++)
            result = workload_step(&work);
        if (result == SINEW_OK) result = sinew_barrier(world, NULL);
    }
    snprintf(text, 512, "%s", sinew_last_error());
    if (!world) return result;
    if (result != SINEW_OK) EXPECT_OK(sinew_comm_abort(world, text));
    workload_close(&work, false);
    EXPECT_OK(sinew_finalize(world));
    return result;
}

static enum outcome work_or_explain(int steps, const char *remedy)
{
    char text[512];
    if (try_to_work(steps, text) == SINEW_OK) return WORKED;
    EXPECT_THAT(strstr(text, remedy) || (rank != 1 && strstr(text, "rank ")),
                "the error does not mention %s: %s", remedy, text);
    return strstr(text, remedy) ? EXPLAINED : WAS_TOLD;
}

static int live_in_a_sandbox(void)
{
    static const long calls[] = {SYS_membarrier, SYS_userfaultfd, SYS_sched_setaffinity,
                                 SYS_pidfd_open};
    for (size_t i = 0; rank == 1 && i < COUNT_OF(calls); i++) deny(calls[i], EPERM);
    return work_or_explain(100, "nothing");
}

ON_RANKS(does_without_the_calls_that_sandboxes_refuse)
{
    EXPECT_EQUAL(live(live_in_a_sandbox), WORKED);
}

static struct {
    long call;
    int error;
    const char *remedy;
} refusal;

static int live_without_a_call(void)
{
    if (rank == 1) deny(refusal.call, refusal.error);
    return work_or_explain(10, refusal.remedy);
}

ON_RANKS(explains_the_lack_of_shared_memory)
{
    refusal = (__typeof__(refusal)){SYS_memfd_create, ENOSYS, "SINEW_TRANSPORTS"};
    EXPECT_EQUAL(live(live_without_a_call), EXPLAINED);
    refusal = (__typeof__(refusal)){SYS_fallocate, ENOSPC, "SINEW_TRANSPORTS"};
    EXPECT_EQUAL(live(live_without_a_call), EXPLAINED);
}

static int allowance;

static int live_with_few_descriptors(void)
{
    struct rlimit before;
    EXPECT_OK(getrlimit(RLIMIT_NOFILE, &before));
    struct rlimit few = {0, before.rlim_max};
    for (int left = allowance; left > 0; few.rlim_cur++)
        left -= fcntl((int)few.rlim_cur, F_GETFD) < 0;
    if (rank == 1) EXPECT_OK(setrlimit(RLIMIT_NOFILE, &few));
    enum outcome outcome = work_or_explain(10, "ulimit -n");
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &before));
    return outcome;
}

ON_RANKS(works_or_explains_with_few_descriptors)
{
    int enough = job_uses_network() ? 40 : 20;
    for (allowance = 1; allowance < enough; allowance += 1 + job_uses_network()) {
        int outcome = live(live_with_few_descriptors);
        if (allowance == 1) EXPECT_EQUAL(outcome, EXPLAINED);
    }
    EXPECT_EQUAL(live(live_with_few_descriptors), WORKED);
}

#ifndef __SANITIZE_ADDRESS__                     /* which has its own allocator */
void *__libc_malloc(size_t bytes);               /* NOLINT(*reserved-identifier,cert-*) */
void *__libc_calloc(size_t count, size_t bytes); /* NOLINT(*reserved-identifier,cert-*) */
extern char __executable_start, __etext;         /* NOLINT(*reserved-identifier,cert-*) */

static _Atomic long allocations_left = -1;
static atomic_int peers_to_refuse;
static atomic_size_t size_to_refuse;

/* The test's own allocations never fail. */
static bool is_refused(const char *caller)
{
    if (allocations_left < 0 || (caller >= &__executable_start && caller < &__etext)) return false;
    if (allocations_left-- > 0) return false;
    errno = ENOMEM;
    return true;
}

EXPORTED void *malloc(size_t size)
{
    if (size && size == size_to_refuse) return NULL;
    return is_refused(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

EXPORTED void *calloc(size_t nmemb, size_t size)
{
    if (nmemb * size == sizeof(struct peer) && peers_to_refuse > 0) {
        peers_to_refuse--;
        return NULL;
    }
    return is_refused(__builtin_return_address(0)) ? NULL : __libc_calloc(nmemb, size);
}

static int live_with_one_failed_allocation(void)
{
    char text[512];
    world = world_open(NULL);
    if (rank == 1) allocations_left = allowance;
    if (try_to_work(30, text) == SINEW_OK) return WORKED;
    EXPECT_THAT(strstr(text, "memory") || strstr(text, "rank"), "allocation %d gave: %s", allowance,
                text);
    return EXPLAINED;
}

ON_RANKS(works_or_explains_whichever_allocation_fails)
{
    int errors = 0;
    for (allowance = 0; allowance < 60; allowance++)
        errors += live(live_with_one_failed_allocation);
    EXPECT(errors > 10);
}

/* Once the refusal is over, the ranks that are left can shrink again. */
static int shrink_with_one_failed_allocation(void)
{
    world = world_open(NULL);
    sinew_comm *comm = world_open("progress_thread=no"), *rest = NULL;
    if (rank == allowance % ranks) allocations_left = allowance / ranks;
    int result = sinew_comm_shrink(comm, &rest);
    int was_refused = rank == allowance % ranks && atomic_exchange(&allocations_left, -1) < 0;
    if (allowance < ranks) EXPECT_ERROR(result, SINEW_ERR_MEMORY, "out of memory");
    if (result == SINEW_ERR_MEMORY) result = sinew_comm_shrink(comm, &rest);
    /* A rank that has no memory for a letter loses its sender. */
    if (result != SINEW_ERR_PEER) EXPECT_OK(result);
    EXPECT_OK(sinew_finalize(comm));
    EXPECT_OK(
        sinew_allreduce(world, SINEW_IN_PLACE, &was_refused, 1, SINEW_INT32, SINEW_MAX, NULL));
    EXPECT_OK(sinew_finalize(world));
    return was_refused;
}

ON_RANKS(ends_a_shrink_everywhere_whichever_allocation_fails)
{
    for (allowance = 0; live(shrink_with_one_failed_allocation);) allowance++;
    EXPECT(allowance > 10);
}

static int start_with_one_failed_allocation(void)
{
    EXPECT_OK(sinew_finalize(world_open(NULL)));
    int errors = 0;
    int last = ranks - 1; /* the ranks above one that has failed would wait a second for its call */
    for (int was_refused = true, allowed = 0; was_refused; allowed++) {
        sinew_comm *comm = NULL;
        if (rank == last) allocations_left = allowed;
        errors += sinew_init(NULL, &comm) != SINEW_OK;
        was_refused = atomic_exchange(&allocations_left, -1) < 0;
        if (comm) EXPECT_OK(sinew_finalize(comm));
        comm = world_open(NULL);
        EXPECT_OK(sinew_bcast(comm, &was_refused, sizeof was_refused, last, NULL));
        EXPECT_OK(sinew_finalize(comm));
    }
    EXPECT(errors > 3);
    return WORKED;
}

ON_RANKS(stays_in_step_with_the_launcher_after_a_failed_start)
{
    EXPECT_EQUAL(live(start_with_one_failed_allocation), WORKED);
}

/* Over a network, a peer is created by its first packet. Rank 2 misses the greeting and a message,
 * and must not take the next message for the first. */
static int miss_a_first_message(void)
{
    world = world_open(NULL);
    sinew_comm *fresh = world_open(NULL);
    /* So that no other peer is created meanwhile. */
    if (rank < 2) EXPECT_OK(sinew_send(world, 2, 0, NULL, 0, NULL));
    for (int from = 0; rank == 2 && from < 2; from++)
        EXPECT_OK(sinew_recv(world, from, 0, NULL, 0, NULL, NULL));
    if (rank == 2) peers_to_refuse = 2;
    EXPECT_OK(sinew_barrier(world, NULL));
    for (int number = 0; rank == 0 && number < 2; number++)
        sinew_send(fresh, 2, 0, &number, sizeof number, NULL);
    while (peers_to_refuse) sinew_progress(fresh, 1);
    if (rank == 2)
        EXPECT_ERROR(sinew_recv(fresh, 0, 0, &(int){0}, sizeof(int), NULL, NULL), SINEW_ERR_PEER,
                     "no memory");
    if (rank == 0) EXPECT_EQUAL(sinew_recv(fresh, 2, 0, NULL, 0, NULL, NULL), SINEW_ERR_PEER);
    EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_finalize(fresh));
    EXPECT_OK(sinew_finalize(world));
    return WORKED;
}

ON_RANKS(loses_a_sender_whose_first_message_it_had_no_memory_for)
{
    if (job_uses_network()) EXPECT_EQUAL(live(miss_a_first_message), WORKED);
}

static void count_message(const sinew_active_message *message, void *count)
{
    (void)message;
    ++*(int *)count;
}

/* Both messages are waiting when rank 1 sets its handler. */
static int miss_an_active_message(void)
{
    static char payload[MIB];
    sinew_request *requests[2] = {0};
    int handled = 0;
    world = world_open(NULL);
    if (rank == 0) {
        EXPECT_OK(sinew_send_active(world, 1, 0, NULL, 0, payload, MIB, &requests[0]));
        EXPECT_OK(sinew_send_active(world, 1, 0, NULL, 0, payload, 1, &requests[1]));
        EXPECT_OK(sinew_wait(&requests[1], SINEW_FOREVER));
        report_to(1);
        sinew_wait(&requests[0], SINEW_FOREVER);
        EXPECT_EQUAL(sinew_recv(world, 1, 0, NULL, 0, NULL, NULL), SINEW_ERR_PEER);
    } else {
        report_to(1);
    }
    if (rank == 1) {
        size_to_refuse = MIB;
        EXPECT_OK(sinew_handler_set(world, 0, count_message, &handled));
        EXPECT_ERROR(sinew_progress(world, SINEW_FOREVER), SINEW_ERR_PEER, "no memory");
        EXPECT_EQUAL(sinew_progress(world, 0), SINEW_ERR_TIMEOUT);
        EXPECT_EQUAL(handled, 0);
    }
    EXPECT_OK(sinew_finalize(world));
    return WORKED;
}

ON_RANKS(loses_a_sender_whose_active_message_it_had_no_memory_for)
{
    EXPECT_EQUAL(live(miss_an_active_message), WORKED);
}
#endif

static int fork_beside_registered_memory(void)
{
    size_t page = sysconf(_SC_PAGESIZE);
    char *data = aligned_alloc(page, page);
    world = world_open(NULL);
    pattern_fill(data, page, rank);
    EXPECT_OK(sinew_register(world, data, page / 2, SINEW_HOST_MEMORY));
    pid_t child = fork();
    if (child == 0) {
        EXPECT_PATTERN(data, page, rank);
        memset(data + page / 2, 0, page / 2);
        _exit(EXIT_SUCCESS);
    }
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    EXPECT_OK(sinew_bcast(world, data, page / 2, 0, NULL));
    EXPECT_PATTERN(data, page / 2, 0);
    EXPECT_OK(sinew_finalize(world));
    free(data);
    return WORKED;
}

ON_RANKS(leaves_a_child_the_rest_of_a_registered_page)
{
    EXPECT_EQUAL(live(fork_beside_registered_memory), WORKED);
}
