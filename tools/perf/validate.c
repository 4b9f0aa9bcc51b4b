/* Checks every byte of each operation, in each form and kind of memory. */
#include "perf/machine.h"
#include "perf/modes.h"
#include "perf/verify.h"

#define LARGEST_BUFFER (8 * MIB) /* where it has a block for each rank */

/* The second finds what a first use leaves behind: stale registrations, counters and cells. */
enum { ROUNDS = 2 };

/* Odd sizes on both sides of where protocols tend to change. */
static const size_t default_sweep[] = {0,          1, 8, 61, 250, 1021, 4099, 17003, 256 * KIB + 5,
                                       2 * MIB + 3};

struct tally {
    size_t cases;
    size_t failures;
    char first[FINDING_MAX]; /* failure */
};

static void check_round(struct trial *trial, struct tally *tally)
{
    char finding[FINDING_MAX];
    tally->cases++;
    if (!trial_verify(trial, finding) && tally->failures++ == 0)
        memcpy(tally->first, finding, sizeof finding);
}

/* Partners are next door, which is mostly on the host, or half the job away, which is mostly not.
 * A collective has its root there instead. */
static void check_with_partners(struct trial *trial, struct tally *tally)
{
    int distances[] = {1, ranks / 2};
    for (int i = 0; i < (ranks / 2 > 1 ? 2 : 1); i++) {
        trial->to = (rank + distances[i]) % ranks;
        trial->from = (rank + ranks - distances[i] % ranks) % ranks;
        trial->root = (distances[i] + (int)trial->memory) % ranks;
        trial_open(trial);
        for (int round = 0; round < ROUNDS; round++) check_round(trial, tally);
        trial_close(trial);
    }
}

static void check_series(struct series *series, struct tally *tally)
{
    const struct operation *operation = series->operation;
    bool has_own_sizes = series->size_count > 0;
    for (size_t i = 0; !has_own_sizes && i < COUNT_OF(default_sweep); i++)
        if (!operation->is_per_rank || default_sweep[i] <= LARGEST_BUFFER / ranks)
            series->sizes[series->size_count++] = default_sweep[i];
    series_round_sizes(series);
    for (size_t i = 0; i < series->size_count; i++)
        for (enum memory memory = 0; memory < MEMORIES; memory++)
            for (enum form form = 0; form < FORMS; form++) {
                struct trial trial = {operation, series->sizes[i], form, memory,
                                      .workload = series->workload};
                if (operation_has_form(operation, form)) check_with_partners(&trial, tally);
            }
}

int validate(void)
{
    if (rank == 0) print_machine();
    print_hosts();
    if (rank == 0) putchar('\n');
    size_t cases = 0, failures = 0;
    for (size_t i = 0; i < options.series_count; i++) {
        const char *name = options.series[i].operation->name;
        struct tally tally = {0};
        fflush(stdout);
        check_series(&options.series[i], &tally);
        cases += tally.cases;
        failures += tally.failures;
        if (rank == 0 && tally.failures)
            printf("%-20s FAILED %zu of %zu cases, first with %s\n", name, tally.failures,
                   tally.cases, tally.first);
        else if (rank == 0)
            printf("%-20s ok, %zu cases\n", name, tally.cases);
        job_show_progress(i + 1, options.series_count);
    }
    if (rank == 0 && failures)
        printf("\nFAILED: %zu of %zu cases. Please put all of this in a bug report.\n", failures,
               cases);
    else if (rank == 0)
        printf("\nPASSED: all %zu cases\n", cases);
    fflush(stdout);
    check(sinew_barrier(world, NULL));
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
