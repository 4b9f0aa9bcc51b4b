#include "perf/machine.h"

#include "perf/job.h"

#include <gnu/libc-version.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { HOSTS_SHOWN = 16 };

static void print_transport(const sinew_transport_info *info, void *unused)
{
    (void)unused;
    printf("transport   %s%s%s: %s\n", info->name, info->device ? " on " : "",
           info->device ? info->device : "", info->problem ? info->problem : "usable");
}

/* The report is meant to be made public. */
static bool is_private(const char *name, size_t length)
{
    static const char *const words[] = {"secret", "token", "password", "auth", "uuid"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        const char *word = strcasestr(name, words[i]);
        if (word && word < name + length) return true;
    }
    return false;
}

static void print_setting(const sinew_setting_info *info, void *unused)
{
    (void)unused;
    if (strcmp(info->value, info->default_value) != 0)
        printf("setting     %s=%s\n", info->name,
               is_private(info->name, strlen(info->name)) ? "(hidden)" : info->value);
}

static void print_fabric_variables(void)
{
    static const char *const prefixes[] = {"FI_", "CXI_", "SLINGSHOT_", "RDMAV_", "MLX5_", "IBV_"};
    for (char **entry = environ; *entry; entry++)
        for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
            int length = (int)strcspn(*entry, "=");
            if (strncmp(*entry, prefixes[i], strlen(prefixes[i])) == 0)
                printf("variable    %.*s%s\n", length, *entry,
                       is_private(*entry, length) ? "=(hidden)" : *entry + length);
        }
}

void print_machine(void)
{
    struct utsname system;
    struct rlimit locked;
    uname(&system);
    getrlimit(RLIMIT_MEMLOCK, &locked);
    printf("library     Sinew %s, glibc %s\n", sinew_version(), gnu_get_libc_version());
    printf("system      %s %s %s, %ld processors\n", system.sysname, system.release, system.machine,
           sysconf(_SC_NPROCESSORS_ONLN));
    if (locked.rlim_cur == RLIM_INFINITY)
        printf("ulimit -l   unlimited\n");
    else
        printf("ulimit -l   %zu\n", (size_t)locked.rlim_cur / KIB);
    /* A bad setting is sinew_init's to report. */
    sinew_list_settings(NULL, print_setting, NULL);
    print_fabric_variables();
    sinew_list_transports(NULL, print_transport, NULL);
    fflush(stdout);
}

void print_hosts(void)
{
    struct utsname system;
    char own[256] = "", (*all)[sizeof own] = allocate(ranks, sizeof own);
    uname(&system);
    snprintf(own, sizeof own, "%.64s, kernel %.64s, over %.100s", system.nodename, system.release,
             job_transports());
    job_describe("gathering the hosts' names");
    check(sinew_allgather(world, own, all, sizeof own, NULL));
    if (rank == 0) printf("job         %s\n", job_shape());
    for (int r = 0, shown = 0; rank == 0 && r < ranks && shown < HOSTS_SHOWN; r++) {
        if (host_of[r] != r) continue;
        printf("rank %-6d %s\n", r, all[r]);
        shown++;
    }
    free(all);
}
