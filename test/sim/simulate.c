/* Prints what collectives cost on a simulated machine. */
#include "sim/collectives.h"
#include "support/testing.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "Usage: simulate [OPTION]... [ALGORITHM]...\n"
    "Runs one of Sinew's collectives in simulated time, and checks every byte. ALGORITHM is a "
    "value\n"
    "of the setting alltoallv, such as parlogna:radix=4. The default is auto.\n"
    "\n"
    "  --ranks N,...      job sizes (64,256,1024)\n"
    "  --per-host N       ranks on each host (32)\n"
    "  --unequal          put 1 to N ranks on each host\n"
    "  --shuffled         spread the ranks over the hosts at random\n"
    "  --machine NAME     infiniband, efa, slingshot or namespaces (infiniband)\n"
    "  --load NAME        constant, uniform, skewed, sparse or hotspot (constant)\n"
    "  --bytes N,...      sizes of the largest block (16)\n"
    "  --call NAME        alltoallv, in_place, exchange, exchange_sparse, barrier, bcast,\n"
    "                     allgather, allreduce, reduce, reduce_scatter or scan (alltoallv)\n"
    "  --reply NAME       none, replace or sum: what follows each exchange (none)\n"
    "  --rounds N         timed calls (2)\n"
    "  --warm-ups N       calls before those (4)\n"
    "  --settings TEXT    further settings, as \"NAME=VALUE NAME=VALUE\"\n"
    "  --disorder         delay messages, completions and ranks at random\n"
    "  --seed N           for the sizes, the placement and the disorder (1)\n"
    "\n"
    "Time is for one call, and ratio is that over the first algorithm's. Messages and bytes are\n"
    "what a rank sends to other hosts in one call, on average. Memory is the most that the "
    "library\n"
    "holds on a rank, idle and at its peak.\n";

static const char *const loads[LOAD_COUNT] = {"constant", "uniform", "skewed", "sparse", "hotspot"};
static const char *const calls[CALL_COUNT] = {
    "alltoallv", "in_place",  "exchange", "exchange_sparse", "barrier", "bcast",
    "allgather", "allreduce", "reduce",   "reduce_scatter",  "scan"};
static const char *const replies[REPLY_COUNT] = {"none", "replace", "sum"};

enum { RANKS_MAX = 16384, LIST_MAX = 32 };

struct numbers {
    size_t count;
    long items[LIST_MAX];
};

struct options {
    struct trial trial;
    struct numbers ranks;
    struct numbers bytes;
};

static void report(const char *file, int line, const char *text)
{
    (void)file, (void)line;
    fprintf(stderr, "simulate: %s\n", text);
    _Exit(EXIT_FAILURE); /* perhaps from a rank, with all the others' memory in use */
}

static long parse_number(const char *option, const char *text, long least, long most)
{
    char *end = NULL;
    long number = strtol(text, &end, 10);
    EXPECT_THAT(end > text && !*end && number >= least && number <= most,
                "--%s takes numbers from %ld to %ld, not \"%s\"", option, least, most, text);
    return number;
}

static struct numbers parse_list(const char *option, char *text, long least, long most)
{
    struct numbers list = {0};
    for (const char *item = NULL; (item = strsep(&text, ","));) {
        EXPECT_THAT(list.count < LIST_MAX, "--%s takes at most %d numbers", option, LIST_MAX);
        list.items[list.count++] = parse_number(option, item, least, most);
    }
    return list;
}

static int parse_name(const char *option, const char *text, const char *const *names, int count)
{
    int index = 0;
    while (index < count && strcmp(names[index], text) != 0) index++;
    EXPECT_THAT(index < count, "there is no %s named \"%s\": see --help", option, text);
    return index;
}

static void take_option(struct options *options, int letter, const char *name, char *value)
{
    struct trial *trial = &options->trial;
    switch (letter) {
    case 'n':
        options->ranks = parse_list(name, value, 1, RANKS_MAX);
        break;
    case 'p':
        trial->per_host = (int)parse_number(name, value, 1, HOST_RANKS_MAX);
        break;
    case 'u':
        trial->has_unequal_hosts = true;
        break;
    case 'x':
        trial->is_shuffled = true;
        break;
    case 'm':
        EXPECT_THAT(machine_named(value), "there is no machine named \"%s\": see --help", value);
        trial->job.machine = *machine_named(value);
        break;
    case 'l':
        trial->load = parse_name(name, value, loads, LOAD_COUNT);
        break;
    case 'b':
        options->bytes = parse_list(name, value, 0, INT32_MAX);
        break;
    case 'c':
        trial->call = parse_name(name, value, calls, CALL_COUNT);
        break;
    case 'a':
        trial->reply = parse_name(name, value, replies, REPLY_COUNT);
        break;
    case 'r':
        trial->rounds = (int)parse_number(name, value, 1, 100);
        break;
    case 'w':
        trial->warm_ups = (int)parse_number(name, value, 0, 100);
        break;
    case 's':
        trial->job.settings = value;
        break;
    case 'd':
        trial->job.is_disorderly = true;
        break;
    case 'e':
        trial->job.seed = parse_number(name, value, 0, UINT16_MAX);
        break;
    default:
        fputs(usage, letter == 'h' ? stdout : stderr);
        exit(letter == 'h' ? EXIT_SUCCESS : EXIT_FAILURE);
    }
}

/* All ranks' blocks are in this one process, twice, beside each rank's tables of the others. */
static void check_memory(const struct trial *trial)
{
    static const double table_bytes = 200;
    double ranks = trial->job.size;
    double mean_share[LOAD_COUNT] = {1, 1.0 / 2, 1.0 / 9, 1.5 / ranks, 1.0 / 128 + 0.5 / ranks};
    double blocks = trial->call < CALL_BARRIER           ? 2 * ranks * mean_share[trial->load]
                    : collective_has_blocks(trial->call) ? ranks + 1
                                                         : 2;
    double needed = ranks * (ranks * table_bytes + blocks * (double)trial->bytes);
    double present = (double)sysconf(_SC_PHYS_PAGES) * getpagesize();
    EXPECT_THAT(
        needed < present,
        "%d ranks with blocks of %zu bytes would need %.0f GB of memory, and there are %.0f",
        trial->job.size, trial->bytes, needed / 1e9, present / 1e9);
}

static void print_trials(const struct trial *trial, char *const *algorithms, int count)
{
    check_memory(trial);
    double first = 0;
    for (int i = 0; i < count; i++) {
        struct outcome outcome = trial_measure(trial, algorithms[i]);
        if (i == 0) first = outcome.time;
        printf("%6d %8zu %11.1f %6.2f %9.1f %11.0f %9.0f %9.0f  %s\n", trial->job.size,
               trial->bytes, outcome.time / MICROSECOND, first > 0 ? outcome.time / first : 1,
               outcome.messages, outcome.bytes, (double)outcome.idle_memory / KIB,
               (double)outcome.memory / KIB, algorithms[i]);
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    static const struct option known[] = {
        {"ranks", required_argument, NULL, 'n'},    {"per-host", required_argument, NULL, 'p'},
        {"unequal", no_argument, NULL, 'u'},        {"shuffled", no_argument, NULL, 'x'},
        {"machine", required_argument, NULL, 'm'},  {"load", required_argument, NULL, 'l'},
        {"bytes", required_argument, NULL, 'b'},    {"call", required_argument, NULL, 'c'},
        {"rounds", required_argument, NULL, 'r'},   {"warm-ups", required_argument, NULL, 'w'},
        {"settings", required_argument, NULL, 's'}, {"disorder", no_argument, NULL, 'd'},
        {"seed", required_argument, NULL, 'e'},     {"reply", required_argument, NULL, 'a'},
        {"help", no_argument, NULL, 'h'},           {0},
    };
    testing_report = report;
    struct options options = {.trial = {.job = {*machine_named("infiniband"), .seed = 1},
                                        .per_host = 32,
                                        .warm_ups = 4,
                                        .rounds = 2},
                              .ranks = {3, {64, 256, 1024}},
                              .bytes = {1, {16}}};
    for (int letter = 0, index = 0; (letter = getopt_long(argc, argv, "", known, &index)) != -1;)
        take_option(&options, letter, known[index].name, optarg);
    EXPECT_THAT(options.trial.reply == REPLY_NONE || options.trial.call == CALL_EXCHANGE ||
                    options.trial.call == CALL_EXCHANGE_SPARSE,
                "--reply needs --call exchange or --call exchange_sparse");

    printf("%6s %8s %11s %6s %9s %11s %9s %9s  %s\n", "ranks", "block", "time_us", "ratio",
           "messages", "bytes", "idle_KiB", "peak_KiB", "algorithm (all figures are simulated)");
    for (size_t r = 0; r < options.ranks.count; r++)
        for (size_t b = 0; b < options.bytes.count; b++) {
            options.trial.job.size = (int)options.ranks.items[r];
            options.trial.bytes = options.bytes.items[b];
            if (optind == argc)
                print_trials(&options.trial, (char *[]){"auto"}, 1);
            else
                print_trials(&options.trial, argv + optind, argc - optind);
        }
    return EXIT_SUCCESS;
}
