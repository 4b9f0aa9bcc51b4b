#include "common/cli.h"
#include "counters/options.h"
#include "counters/sources.h"
#include "util/compiler.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD_MISSES(cache)                                                                         \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 |           \
                            PERF_COUNT_HW_CACHE_RESULT_MISS << 16

/* Named as gather_cxi_counters names them. */
static const struct event {
    const char *name;
    uint32_t type;
    uint64_t config;
} events[] = {
    {"context_switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cpu_clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    {"cpu_migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"emulation_faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS},
    {"page_faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"branch_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    {"cache_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"dTLB_load_misses", LOAD_MISSES(DTLB)},
    {"iTLB_load_misses", LOAD_MISSES(ITLB)},
    {"L1_dcache_load_misses", LOAD_MISSES(L1D)},
    {"L1_icache_load_misses", LOAD_MISSES(L1I)},
    {"LLC-load-misses", LOAD_MISSES(LL)},
};

static int open_event(const struct event *event, pid_t process, bool excludes_kernel)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = event->type,
                                         .config = event->config,
                                         .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED |
                                                        PERF_FORMAT_TOTAL_TIME_RUNNING,
                                         .inherit = true,
                                         .exclude_kernel = excludes_kernel,
                                         .exclude_hv = true};
    return (int)syscall(SYS_perf_event_open, &attributes, process, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

void events_open_counters(struct counters *counters, pid_t process)
{
    size_t before = counters->count;
    for (const struct event *event = events; event < events + COUNT_OF(events); event++) {
        int descriptor = open_event(event, process, false);
        if (descriptor < 0) descriptor = open_event(event, process, true);
        if (descriptor < 0)
            note("there is no perf event %s: %m", event->name);
        else
            counters_add(counters, (struct counter){.device = format_text("os"),
                                                    .name = format_text("%s", event->name),
                                                    .descriptor = descriptor,
                                                    .unit = 1});
    }
    if (counters->count == before)
        warnx("the kernel gives no perf events; see the sysctl kernel.perf_event_paranoid");
}
