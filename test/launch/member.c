/* A rank that checks all that the boot layer tells it.
 *
 *   member                exchanges through several memberships, and prints "rank R of N"
 *   member contexts       sums the ranks in one context of the public API after another
 *   member quit STATUS    rank 1 exits while the others wait for it in a barrier
 *   member fork           a forked child is refused, and its exit leaves the session whole
 *   member disagree       ranks pass different sizes to an allgather */
#include "boot/boot.h"
#include "util/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static struct settings settings;

static void require(bool condition, const char *what)
{
    if (condition) return;
    fprintf(stderr, "member: %s: %s\n", what, sinew_last_error());
    exit(1);
}

static struct boot *join(void)
{
    struct boot *boot = NULL;
    require(boot_join(&settings, &boot) == SINEW_OK, "join");
    return boot;
}

static unsigned char pattern(size_t round, size_t rank, size_t offset)
{
    return (unsigned char)(round * 101 + rank * 31 + offset * 7 + offset / 251 + rank / 256);
}

static void exchange_or_only_give(struct boot *boot, size_t bytes, bool takes)
{
    static size_t round;
    round++;
    size_t total = (size_t)boot->size * bytes;
    unsigned char *all = calloc(total + bytes + 1, 1);
    require(all, "calloc");
    unsigned char *mine = all + total;
    for (size_t i = 0; i < bytes; i++) mine[i] = pattern(round, (size_t)boot->rank, i);
    require(boot->allgather(boot, mine, takes ? all : NULL, bytes) == SINEW_OK, "allgather");
    for (size_t i = 0; takes && i < total; i++)
        require(all[i] == pattern(round, i / bytes, i % bytes), "wrong byte");
    free(all);
}

static void exchange(struct boot *boot, size_t bytes)
{
    exchange_or_only_give(boot, bytes, true);
}

static void nap(void *unused)
{
    (void)unused;
    usleep(500);
}

static void part(struct boot *boot)
{
    require(boot->barrier(boot, nap, NULL) == SINEW_OK, "barrier");
    boot->leave(boot);
}

static void exchange_in_several_memberships(struct boot *outer)
{
    static const size_t sizes[] = {100, 0, 1, 100, 1024, 20000};
    for (size_t i = 0; i < (outer->size > 32 ? 1 : COUNT_OF(sizes)); i++) {
        struct boot *inner = join();
        exchange(inner, sizes[i]);
        exchange(outer, 8);
        part(inner);
    }
}

static void fork_a_child(struct boot *boot)
{
    pid_t child = fork();
    if (child == 0) {
        struct boot *other = NULL;
        require(boot_join(&settings, &other) == SINEW_ERR_LAUNCHER, "the child joined");
        require(boot->barrier(boot, nap, NULL) == SINEW_ERR_LAUNCHER, "the child spoke");
        boot->leave(boot);
        exit(0);
    }
    int status = -1;
    require(waitpid(child, &status, 0) == child && status == 0, "the child failed");
}

static void sum_in_several_contexts(const struct boot *boot)
{
    for (int i = 0; i < 3; i++) {
        sinew_comm *world = NULL;
        int32_t sum = boot->rank;
        require(sinew_init(NULL, &world) == SINEW_OK, "init");
        require(sinew_allreduce(world, SINEW_IN_PLACE, &sum, 1, SINEW_INT32, SINEW_SUM, NULL) ==
                    SINEW_OK,
                "allreduce");
        require(sum == boot->size * (boot->size - 1) / 2, "wrong sum");
        require(sinew_finalize(world) == SINEW_OK, "finalize");
    }
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    require(settings_load(NULL, &settings) == SINEW_OK, "settings");
    struct boot *boot = join();
    if (strcmp(mode, "quit") == 0) {
        if (boot->rank == 1) return (int)strtol(argv[2], NULL, 10);
    } else if (strcmp(mode, "contexts") == 0) {
        sum_in_several_contexts(boot);
    } else if (strcmp(mode, "give") == 0) {
        exchange_or_only_give(boot, 10, boot->rank % 3);
    } else if (strcmp(mode, "fork") == 0) {
        fork_a_child(boot);
    } else if (strcmp(mode, "disagree") == 0) {
        exchange(boot, 10 + (size_t)boot->rank);
    } else {
        exchange_in_several_memberships(boot);
    }
    part(boot);

    boot = join();
    exchange(boot, 100);
    printf("rank %d of %d\n", boot->rank, boot->size);
    part(boot);
    return 0;
}
