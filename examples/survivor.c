/* Counts the primes below a limit, batch by batch, while ranks die. The survivors shrink their
 * communicator, agree on the last batch that counted, and share out the rest.
 *
 *     sinew-run --keep-going -n 4 examples/survivor [RANK]...
 *
 * The ranks named, by default the last, kill themselves on the way. */
#include <signal.h>
#include <sinew.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCHES = 100, BATCH = 10000, PRIMES_BELOW_A_MILLION = 78498 };

/* Every rank has a copy, so it outlives any of them. Both fields only grow. */
struct progress {
    int64_t batches;
    int64_t primes;
};

static _Noreturn void give_up(void)
{
    fprintf(stderr, "%s\n", sinew_last_error());
    exit(1);
}

static bool is_prime(int number)
{
    for (int divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0) return false;
    return number > 1;
}

static int count_batch(sinew_comm *comm, struct progress *progress)
{
    int64_t primes = 0;
    for (int i = sinew_rank(comm); i < BATCH; i += sinew_size(comm))
        primes += is_prime((int)progress->batches * BATCH + i);
    int result = sinew_allreduce(comm, SINEW_IN_PLACE, &primes, 1, SINEW_INT64, SINEW_SUM, NULL);
    if (result == SINEW_OK)
        *progress = (struct progress){progress->batches + 1, progress->primes + primes};
    return result;
}

/* A collective may succeed on some ranks and fail on others, so all adopt the furthest progress.
 * That may fail in turn, and leave its output undefined. */
static int catch_up(sinew_comm *comm, struct progress *progress)
{
    struct progress furthest;
    int result = sinew_allreduce(comm, progress, &furthest, 2, SINEW_INT64, SINEW_MAX, NULL);
    if (result == SINEW_OK) *progress = furthest;
    return result;
}

/* Replaces `*comm` with a communicator of its survivors. */
static int recover(sinew_comm *world, sinew_comm **comm, struct progress *progress)
{
    char cause[256];
    snprintf(cause, sizeof cause, "%s", sinew_last_error());
    sinew_comm *survivors = NULL;
    if (sinew_comm_shrink(*comm, &survivors)) give_up();
    if (*comm != world) sinew_comm_free(*comm);
    *comm = survivors;
    if (sinew_rank(survivors) == 0) printf("%s; %d ranks go on\n", cause, sinew_size(survivors));
    return catch_up(survivors, progress);
}

/* The batch at which this rank dies, BATCHES for none, or -1 for a bad argument. */
static int read_fate(int argc, char **argv, int rank, int size)
{
    int fate = argc == 1 && size > 1 && rank == size - 1 ? BATCHES / 2 : BATCHES;
    for (int i = 1; i < argc; i++) {
        char *end = NULL;
        long victim = strtol(argv[i], &end, 10);
        if (end == argv[i] || *end || victim < 0 || victim >= size) return -1;
        if (victim == rank) fate = BATCHES * i / argc;
    }
    return fate;
}

int main(int argc, char **argv)
{
    sinew_comm *world = NULL;
    if (sinew_init(NULL, &world)) give_up();
    int size = sinew_size(world);
    int fate = read_fate(argc, argv, sinew_rank(world), size);
    if (fate < 0) {
        fprintf(stderr, "usage: survivor [RANK]..., with ranks from 0 to %d\n", size - 1);
        sinew_finalize(world);
        return 2;
    }

    sinew_comm *comm = world;
    struct progress progress = {0};
    int result = SINEW_OK;
    while (result == SINEW_OK && progress.batches < BATCHES) {
        if (progress.batches >= fate) raise(SIGKILL);
        result = count_batch(comm, &progress);
        while (result == SINEW_ERR_PEER) result = recover(world, &comm, &progress);
    }
    if (result != SINEW_OK) give_up();

    bool is_correct = progress.primes == PRIMES_BELOW_A_MILLION;
    if (sinew_rank(comm) == 0)
        printf("%lld primes: %s, on %d of %d ranks\n", (long long)progress.primes,
               is_correct ? "correct" : "WRONG", sinew_size(comm), size);
    if (sinew_finalize(world)) give_up();
    return !is_correct;
}
