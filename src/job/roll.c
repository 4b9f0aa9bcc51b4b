#include "job/roll.h"

#include "core/credit.h"
#include "job/agree.h"
#include "util/error.h"
#include "util/hash.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

struct card {
    uint64_t machine; /* its kernel, whose processors containers share */
    uint64_t host;
    uint64_t shared_settings;
    uint64_t secret;
    uint64_t budget;
    int32_t scheduling_group;
    int32_t processors;
};

/* Leaves `line` empty if there is none. */
static void read_line(const char *path, char *line, int size)
{
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, size, file)) *line = '\0';
    if (file) fclose(file);
}

/* Linux can make a scheduling group of each session, and Hydra gives each rank a session. A yield
 * gives way only inside a group. */
static int identify_scheduling_group(void)
{
    char enabled[2];
    read_line("/proc/sys/kernel/sched_autogroup_enabled", enabled, sizeof enabled);
    return *enabled == '1' ? getsid(0) : 0;
}

static uint64_t identify_machine(void)
{
    char boot_id[64];
    read_line("/proc/sys/kernel/random/boot_id", boot_id, sizeof boot_id);
    return hash_add_text(0, boot_id);
}

/* Ranks can hand each other memory if they have a name, a kernel, a network namespace and a user in
 * common. Names alone would not do: containers and cloned machines share them. */
static uint64_t identify_host(const struct settings *settings, uint64_t machine)
{
    struct utsname names = {0};
    struct stat network = {0};
    uname(&names);
    stat("/proc/self/ns/net", &network);
    const char *name = *settings->host_name ? settings->host_name : names.nodename;
    return hash_add(hash_add(hash_add_text(machine, name), network.st_ino), geteuid());
}

static uint64_t digest_shared_settings(const struct settings *settings,
                                       const struct transport_choices *choices)
{
    size_t numbers[] = {settings->scratch_limit,    settings->network_latency,
                        settings->network_overhead, settings->network_bandwidth,
                        settings->copy_bandwidth,   settings->failure_timeout == 0};
    uint64_t digest = hash_add_text(choices->shm, settings->alltoallv);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) digest = hash_add(digest, numbers[i]);
    for (int i = 0; i < choices->network_count; i++)
        digest = hash_add_text(digest, choices->network[i]);
    return digest;
}

static int fill_card(const struct settings *settings, const struct transport_choices *choices,
                     struct card *card)
{
    card->machine = identify_machine();
    card->host = identify_host(settings, card->machine);
    card->shared_settings = digest_shared_settings(settings, choices);
    card->budget = settings->receive_budget;
    card->scheduling_group = identify_scheduling_group();
    card->processors = get_nprocs();
    if (getentropy(&card->secret, sizeof card->secret) == 0) return SINEW_OK;
    return fail(SINEW_ERR_SYSTEM, "cannot draw the job's secret: %m");
}

static int by_machine_and_host(const void *left, const void *right, void *cards)
{
    const struct card *a = (const struct card *)cards + *(const int *)left;
    const struct card *b = (const struct card *)cards + *(const int *)right;
    if (a->machine != b->machine) return a->machine < b->machine ? -1 : 1;
    return (a->host > b->host) - (a->host < b->host);
}

/* Without shared memory, each rank counts as a host of its own. */
static void number_hosts(struct context *context, struct card *cards, bool shm, int *order)
{
    int size = (int)context->peer_count;
    for (int rank = 0; rank < size; rank++) order[rank] = rank;
    qsort_r(order, size, sizeof *order, by_machine_and_host, cards);
    for (int i = 1, host = 0, first = 0; i < size; i++) {
        if (cards[order[i]].machine != cards[order[first]].machine) first = i;
        int crowding = (i - first) / cards[order[i]].processors + 1;
        if (crowding > context->crowding) context->crowding = crowding;
        host += !shm || cards[order[i]].host != cards[order[i - 1]].host;
        context->host_of[order[i]] = host;
    }
}

int roll_call(struct boot *boot, int result, struct context *context,
              const struct transport_choices *choices, struct roll *roll)
{
    struct card own = {0};
    struct card *cards = NULL;
    if (result == SINEW_OK) result = fill_card(&context->settings, choices, &own);
    /* Now, while the others can still be told of a failure. */
    int *order = calloc(boot->size, sizeof *order);
    if (result == SINEW_OK && !order) result = fail_memory("the table of ranks");
    result = agree(boot, result, &own, sizeof own, (void **)&cards);
    if (result != SINEW_OK) {
        free(order);
        return result;
    }

    *roll = (struct roll){.secret = cards[0].secret};
    size_t budget = own.budget;
    for (int rank = 0; rank < boot->size; rank++) {
        if (cards[rank].shared_settings != cards[0].shared_settings)
            result = fail(SINEW_ERR_SETTING,
                          "ranks 0 and %d differ in SINEW_TRANSPORTS, SINEW_ALLTOALLV, "
                          "SINEW_COPY_BANDWIDTH, SINEW_SCRATCH_LIMIT, SINEW_FAILURE_TIMEOUT=0 or "
                          "one of SINEW_NETWORK_*",
                          rank);
        budget = min_size(budget, cards[rank].budget);
        roll->host_size += cards[rank].host == own.host;
        roll->host_rank += cards[rank].host == own.host && rank < boot->rank;
        context->idleness.yields_in_vain |= cards[rank].machine == own.machine &&
                                            cards[rank].scheduling_group != own.scheduling_group;
    }
    credits_open(context, budget);
    if (result == SINEW_OK) number_hosts(context, cards, choices->shm, order);
    free(order);
    free(cards);
    return result;
}
