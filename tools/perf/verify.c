#include "perf/verify.h"

static void describe_failure(const struct trial *trial, const unsigned char *got,
                             const unsigned char *expected, char *finding)
{
    size_t first = 0, wrong = 0;
    for (size_t i = trial->recv_bytes + GUARD_BYTES; i-- > 0;)
        if (got[i] != expected[i]) first = i, wrong++;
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
                 first < trial->recv_bytes ? "" : ", beyond the buffer", got[first],
                 expected[first]);
    else
        snprintf(finding + length, FINDING_MAX - length, ": a size or a source is wrong");
}

static void run_once(struct trial *trial)
{
    trial_run(trial, NULL);
}

static void fill(struct trial *trial)
{
    size_t bytes = trial->recv_bytes + GUARD_BYTES;
    memset(trial->recv, UNTOUCHED, bytes);
    if (trial->operation->fill)
        trial->operation->fill(trial);
    else
        write_pattern(trial, rank, 0, trial->send, trial->send_bytes);
    if (trial->form != THREADED) return;
    memcpy(trial->twin.send, trial->send, trial->send_bytes);
    memcpy(trial->twin.recv, trial->recv, bytes);
}

/* Leaves `finding` alone if all is right. */
static void compare(struct trial *trial, const unsigned char *expected, char *finding)
{
    const struct operation *operation = trial->operation;
    size_t bytes = trial->recv_bytes + GUARD_BYTES;
    bool has_shape = !operation->collect || operation->collect(trial);
    if (!has_shape || memcmp(trial->recv, expected, bytes) != 0)
        describe_failure(trial, trial->recv, expected, finding);
    else if (trial->form == THREADED && memcmp(trial->twin.recv, expected, bytes) != 0)
        describe_failure(trial, trial->twin.recv, expected, finding);
}

bool trial_verify(struct trial *trial, char *finding)
{
    static unsigned rounds;
    const struct operation *operation = trial->operation;
    trial->round = ++rounds;
    fill(trial);
    /* Beforehand, so that a result which comes late is not given time. */
    size_t bytes = trial->recv_bytes + GUARD_BYTES;
    unsigned char *expected = memset(must_allocate(malloc(bytes)), UNTOUCHED, bytes);
    if (operation->expect) operation->expect(trial, expected);

    if (operation->shape != COLLECTIVE || operation->settle) check(sinew_barrier(world, NULL));
    trial_repeat(trial, run_once, 1);
    /* Any other must be complete when it says so. */
    if (operation->shape == ONE_SIDED) check(sinew_barrier(world, NULL));

    memset(finding, 0, FINDING_MAX);
    compare(trial, expected, finding);
    free(expected);
    int witness = (int)largest_of_ranks(*finding ? rank : -1);
    if (witness >= 0) check(sinew_bcast(world, finding, FINDING_MAX, witness, NULL));
    return witness < 0;
}
