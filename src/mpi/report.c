#include "mpi/report.h"

#include <sinew.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

bool reporting;
static atomic_ullong counts[CALLS][2];

static void read_setting(const sinew_setting_info *info, void *unused)
{
    (void)unused;
    static const char *const yes[] = {"1", "yes", "on", "true"};
    if (strcmp(info->name, "mpi_report") != 0) return;
    for (size_t i = 0; i < COUNT_OF(yes); i++) reporting |= strcasecmp(info->value, yes[i]) == 0;
}

void report_open(int rank)
{
    if (rank == 0) sinew_list_settings(NULL, read_setting, NULL);
}

void report_add(enum call call, bool taken)
{
    atomic_fetch_add_explicit(&counts[call][taken], 1, memory_order_relaxed);
}

void report_print(void)
{
#define NAME_CALL(name, ...) #name,
    static const char *const names[] = {COLLECTIVES(NAME_CALL)};
    for (int call = 0; reporting && call < CALLS; call++)
        fprintf(stderr, "MPI_%s taken %llu passed %llu\n", names[call], counts[call][true],
                counts[call][false]);
}
