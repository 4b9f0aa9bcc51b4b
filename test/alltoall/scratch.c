/* scratch_limit holds under skew, as the kernel's record of this process's peak memory shows. */
#include "alltoall/forms.h"

#include <stdio.h>
#include <stdlib.h>

#define LIMITS " scratch_limit=256K arena_size=64K receive_budget=1M"

/* The limits above, and the transports' buffers, with room to spare. */
#define ALLOWANCE (3 * MIB)

/* ASan holds on to freed memory. */
#ifdef __SANITIZE_ADDRESS__
static const bool peak_is_telling = false;
#else
static const bool peak_is_telling = true;
#endif

static size_t reset_peak(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "w");
    EXPECT(file && fputs("5", file) >= 0);
    EXPECT_OK(fclose(file));
    return memory_in_use("VmHWM");
}

static void expect_bounded(const char *settings, enum shape shape, size_t most,
                           enum buffers buffers)
{
    struct trial trial = trial_new(shape, most, buffers);
    size_t before = reset_peak();
    EXPECT_OK(trial_post(&trial, NULL));
    size_t peak = memory_in_use("VmHWM");
    EXPECT_THAT(peak < before + ALLOWANCE || !peak_is_telling,
                "with %s, shape %d took %zu KiB more", settings, shape, (peak - before) / KIB);
    trial_finish(&trial, true);
}

/* Messages touch the transports' buffers, and leave no scratch behind to hide a later excess. */
static void warm_up(void)
{
    char *data = allocate(2 * MIB);
    for (int step = 1; step < ranks; step++) {
        sinew_request *request = NULL;
        EXPECT_OK(sinew_send(world, (rank + step) % ranks, 0, data, MIB, &request));
        EXPECT_OK(sinew_recv(world, (rank + ranks - step) % ranks, 0, data + MIB, MIB, NULL, NULL));
        EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
    }
    free(data);
    trial_run(UNIFORM, SMALL, APART);
}

ON_RANKS(keeps_scratch_within_the_limit)
{
    static const char *const settings[] = {
        "alltoallv=auto:radix=2 network_overhead=100000000" LIMITS, "alltoallv=bruck" LIMITS,
        "alltoallv=parlogna:radix=2" LIMITS, "alltoallv=parlinna:coalesced" LIMITS,
        "alltoallv=async" LIMITS};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        world = world_open(settings[i]);
        warm_up();
        expect_bounded(settings[i], HOT_RECEIVER, ALLOWANCE, APART);
        expect_bounded(settings[i], HOT_SENDER, ALLOWANCE, APART);
        if (i == 0) expect_bounded(settings[i], UNIFORM, ALLOWANCE, MIRRORED);
        EXPECT_OK(sinew_finalize(world));
    }
    world = NULL;
}
