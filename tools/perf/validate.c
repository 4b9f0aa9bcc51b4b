/* Checks every byte of each operation, in each form and kind of memory. */
#include "perf/machine.h"
#include "perf/modes.h"
#include "perf/operation.h"

#define LARGEST_BUFFER (8 * MIB) /* where it has a block for each rank */

/* The second finds what a first use leaves behind: stale registrations, counters and cells. */
enum { ROUNDS = 2, FINDING_MAX = 300 };

/* Odd sizes on both sides of where protocols tend to change. */
static const size_t default_sweep[] = {0,          1, 8, 61, 250, 1021, 4099, 17003, 256 * KIB + 5,
                                       2 * MIB + 3};

struct tally {
    size_t cases;
    size_t failures;
    char first[FINDING_MAX]; /* failure */
};

static void describe_failure(const struct trial *trial, const unsigned char *expected,
                             char *finding)
{
    size_t first = 0, wrong = 0;
    for (size_t i = trial->recv_bytes + GUARD_BYTES; i-- > 0;)
        if (trial->recv[i] != expected[i]) first = i, wrong++;
    int length = snprintf(finding, FINDING_MAX, "%zu bytes, %s, memory from %s, on rank %d",
                          trial->bytes, form_names[trial->form], memory_names[trial->memory], rank);
    if (trial->operation->shape != COLLECTIVE)
        length +=
            snprintf(finding + length, FINDING_MAX - length,
                     " (from rank %d over %s, to rank %d over %s)", trial->from,
                     job_route(trial->from).transport, trial->to, job_route(trial->to).transport);
    if (wrong)
        snprintf(finding + length, FINDING_MAX - length,
                 ": %zu wrong, the first at offset %zu%s: 0x%02x for 0x%02x", wrong, first,
                 first < trial->recv_bytes ? "" : ", beyond the buffer", trial->recv[first],
                 expected[first]);
    else
        snprintf(finding + length, FINDING_MAX - length, ": a size or a source is wrong");
}

static void check_round(struct trial *trial, struct tally *tally)
{
    static unsigned rounds;
    const struct operation *operation = trial->operation;
    size_t bytes = trial->recv_bytes + GUARD_BYTES;
    unsigned char *expected = memset(allocate(bytes, 1), UNTOUCHED, bytes);
    trial->round = ++rounds;
    memset(trial->recv, UNTOUCHED, bytes);
    if (operation->fill)
        operation->fill(trial);
    else
        write_pattern(trial, rank, 0, trial->send, trial->send_bytes);
    if (operation->expect) operation->expect(trial, expected);

    if (operation->shape != COLLECTIVE || operation->settle) check(sinew_barrier(world, NULL));
    trial_run(trial, NULL);
    /* Any other must be complete when it says so. */
    if (operation->shape == ONE_SIDED) check(sinew_barrier(world, NULL));

    bool is_right = (!operation->collect || operation->collect(trial)) &&
                    memcmp(trial->recv, expected, bytes) == 0;
    char finding[FINDING_MAX] = "";
    if (!is_right) describe_failure(trial, expected, finding);
    free(expected);
    int witness = (int)largest_of_ranks(is_right ? -1 : rank);
    tally->cases++;
    if (witness < 0 || tally->failures++) return;
    check(sinew_bcast(world, finding, sizeof finding, witness, NULL));
    snprintf(tally->first, sizeof tally->first, "%.*s", FINDING_MAX - 1, finding);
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

static void check_operation(const struct operation *operation, struct tally *tally)
{
    size_t sizes[MAX_SIZES];
    size_t count = options.size_count
                       ? operation_sizes(operation, options.sizes, options.size_count, sizes)
                       : operation_sizes(operation, default_sweep, COUNT_OF(default_sweep), sizes);
    for (size_t i = 0; i < count; i++) {
        if (!options.size_count && operation->is_per_rank && sizes[i] > LARGEST_BUFFER / ranks)
            continue;
        for (enum memory memory = 0; memory < MEMORIES; memory++)
            for (enum form form = 0; form < FORMS; form++)
                if (operation_has_form(operation, form))
                    check_with_partners(
                        &(struct trial){operation, sizes[i], form, memory, .round = 0}, tally);
    }
}

int validate(void)
{
    if (rank == 0) print_machine();
    print_hosts();
    if (rank == 0) putchar('\n');
    size_t cases = 0, failures = 0;
    for (size_t i = 0; i < options.operation_count; i++) {
        const char *name = options.operations[i]->name;
        struct tally tally = {0};
        fflush(stdout);
        check_operation(options.operations[i], &tally);
        cases += tally.cases;
        failures += tally.failures;
        if (rank == 0 && tally.failures)
            printf("%-20s FAILED %zu of %zu cases, first with %s\n", name, tally.failures,
                   tally.cases, tally.first);
        else if (rank == 0)
            printf("%-20s ok, %zu cases\n", name, tally.cases);
        job_show_progress(i + 1, options.operation_count);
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
