/* sinew-perf: measures, validates and tunes Sinew on the machines that it runs on. */
#include "perf/machine.h"
#include "perf/modes.h"
#include "perf/options.h"
#include "perf/workload.h"

int main(int argc, char **argv)
{
    static int (*const modes[])(void) = {
        [TIMING] = benchmark, [VALIDATION] = validate, [TUNING] = tune};
    options_read(argc, argv);
    if (!job_join()) {
        warnx("FAILED to start: %s", sinew_last_error());
        if (options.mode == VALIDATION) print_machine();
        return EXIT_FAILURE;
    }
    workload_load();
    int status = modes[options.mode]();
    workload_unload();
    job_leave();
    free(options.series);
    return status;
}
