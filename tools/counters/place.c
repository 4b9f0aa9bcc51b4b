#include "counters/place.h"

#include "common/cli.h"
#include "util/compiler.h"
#include "util/hash.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { MAX_ANCESTORS = 16 };

/* Inner launchers come first: they may themselves have been started by srun. */
static const struct launcher {
    const char *rank, *size, *local_rank, *local_size;
    const char *job[3];
} launchers[] = {
    {"RANK",
     "WORLD_SIZE",
     "LOCAL_RANK",
     "LOCAL_WORLD_SIZE",
     {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"}},
    {"OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}},
    {"PALS_RANKID", "PMI_SIZE", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", {"PALS_APID"}},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", {NULL}},
};

static long number_in(const char *name, long otherwise)
{
    const char *text = getenv(name);
    if (text) read_whole_number(text, 0, INT_MAX, &otherwise);
    return otherwise;
}

static uint64_t hash_text(uint64_t state, const char *text)
{
    for (; text && *text; text++) state = hash_add(state, (unsigned char)*text);
    return state;
}

static uint64_t hash_of_variables(const char *const *names, size_t count)
{
    uint64_t state = 0;
    for (size_t i = 0; i < count && names[i]; i++) state = hash_text(state, getenv(names[i]));
    return state;
}

static size_t read_about(long process, const char *file, char *text, size_t room)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/%s", process, file);
    FILE *stream = fopen(path, "re");
    size_t length = stream ? fread(text, 1, room - 1, stream) : 0;
    if (stream) fclose(stream);
    text[length] = '\0';
    return length;
}

/* No variable names a job of Hydra's, but its proxies are all told where mpiexec listens. */
static uint64_t identify_hydras_job(void)
{
    static const char option[] = "--control-port";
    char text[4 * KIB];
    long process = getppid();
    for (int i = 0; i < MAX_ANCESTORS && process > 1; i++) {
        size_t length = read_about(process, "cmdline", text, sizeof text);
        const char *found = memmem(text, length, option, sizeof option);
        if (found) return hash_text(0, found + sizeof option);
        read_about(process, "status", text, sizeof text);
        found = strstr(text, "\nPPid:");
        process = found ? strtol(found + strlen("\nPPid:"), NULL, 10) : 0;
    }
    return 0;
}

/* The first of a list such as "rack[1-2]n[03,07],login". */
static void expand_first_host(const char *list, char *host, size_t room)
{
    size_t length = 0;
    for (bool in_range = false; *list && length + 1 < room; list++) {
        if (in_range && strchr("-,", *list)) list += strcspn(list, "]");
        if (!*list || *list == ',') break;
        if (strchr("[]", *list))
            in_range = *list == '[';
        else
            host[length++] = *list;
    }
    host[length] = '\0';
}

static struct place place_under_slurm(void)
{
    static const char *const job[] = {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_SRUN_COMM_PORT",
                                      "SLURM_JOB_START_TIME"};
    /* Not SLURM_NNODES, which a batch script's own commands see too. */
    struct place place = {.collects = number_in("SLURM_LOCALID", 0) == 0,
                          .weight = 1,
                          .total = number_in("SLURM_STEP_NUM_NODES", 1),
                          .job = hash_of_variables(job, COUNT_OF(job))};
    const char *hosts = getenv("SLURM_STEP_NODELIST");
    if (place.total > 1) place.index = number_in("SLURM_NODEID", 0);
    if (hosts) expand_first_host(hosts, place.first_host, sizeof place.first_host);
    return place;
}

struct place place_find(void)
{
    for (const struct launcher *row = launchers; row < launchers + COUNT_OF(launchers); row++) {
        struct place place = {.collects = number_in(row->local_rank, -1) == 0,
                              .index = number_in(row->rank, -1),
                              .weight = number_in(row->local_size, -1),
                              .total = number_in(row->size, -1)};
        if (place.index < 0 || place.weight < 0 || place.total < 0) continue;
        place.job =
            *row->job ? hash_of_variables(row->job, COUNT_OF(row->job)) : identify_hydras_job();
        return place;
    }
    /* srun --mpi=pmi2 sets the same two variables as sinew-run, which knows only one host. */
    long size = number_in("PMI_SIZE", -1);
    if (size < 0 || size == number_in("SLURM_STEP_NUM_TASKS", -1)) return place_under_slurm();
    return (struct place){.collects = number_in("PMI_RANK", 0) == 0, .weight = 1, .total = 1};
}
