/* sinew-perf: measures, validates and tunes Sinew on the machines that it runs on. */
#include "perf/machine.h"
#include "perf/modes.h"
#include "perf/operation.h"
#include "perf/workload.h"

#include <limits.h>

#define MAX_SIZE (MIB * MIB)

static const char usage[] =
    "Usage: LAUNCHER sinew-perf [OPTION]... [OPERATION]...\n"
    "       LAUNCHER sinew-perf --validate [OPTION]... [OPERATION]...\n"
    "       LAUNCHER sinew-perf --tune [FILE]\n"
    "Times operations over a sweep of sizes: by default send and alltoallv; \"all\" for all.\n"
    "For example: sinew-run -n 2 sinew-perf -s 8:64K send put allreduce\n"
    "\n"
    "  --validate           check every byte of all operations, and print a report\n"
    "  --tune               measure the cost model's inputs, and write a settings file\n"
    "  -s, --sizes LIST     bytes, such as 8,4K or the doubling range 1:4M\n"
    "  -m, --metrics LIST   latency, bandwidth, rate, overlap, sleep-overlap or all; by default\n"
    "                       the first three\n"
    "  -w, --workload NAME  an all-to-all's blocks: equal (the default), uniform, normal,\n"
    "                       power-law, sparse or hot-spot\n"
    "  --matrix FILE        or their bytes from a CSV file, with a row for each sender\n"
    "  --seed NUMBER        for the workload's sizes\n"
    "  --form FORM          of collectives: blocking (the default), nonblocking, persistent\n"
    "                       or streamed\n"
    "  --memory KIND        buffers from malloc (the default) or from sinew\n"
    "  -t, --time MS        the length of each of a figure's five batches; by default 10\n"
    "  --timeout SECONDS    give up on a case that takes longer; 60 for --validate, 0 for never\n"
    "  --json               print JSON instead of tables\n"
    "  -q, --quiet          do not show progress\n"
    "  --list               list the operations\n"
    "  --help               print this\n"
    "  --version            print the library's version\n";

enum { VALIDATE = 256, TUNE, MATRIX, SEED, FORM, MEMORY, TIMEOUT, JSON, LIST, SHOW_VERSION };

static const struct option long_options[] = {
    {"validate", no_argument, NULL, VALIDATE},
    {"tune", no_argument, NULL, TUNE},
    {"sizes", required_argument, NULL, 's'},
    {"metrics", required_argument, NULL, 'm'},
    {"workload", required_argument, NULL, 'w'},
    {"matrix", required_argument, NULL, MATRIX},
    {"seed", required_argument, NULL, SEED},
    {"form", required_argument, NULL, FORM},
    {"memory", required_argument, NULL, MEMORY},
    {"time", required_argument, NULL, 't'},
    {"timeout", required_argument, NULL, TIMEOUT},
    {"json", no_argument, NULL, JSON},
    {"quiet", no_argument, NULL, 'q'},
    {"list", no_argument, NULL, LIST},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, SHOW_VERSION},
    {0},
};

static int choose(const char *what, const char *text, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (strcmp(text, names[i]) == 0) return i;
    errx(EXIT_USAGE, "\"%s\" is not a %s; see --help", text, what);
}

static long read_number(const char *option, const char *text, long least)
{
    long number = 0;
    if (read_whole_number(text, least, INT_MAX, &number)) return number;
    errx(EXIT_USAGE, "%s takes a whole number from %ld, not \"%s\"", option, least, text);
}

static size_t read_size(const char *text)
{
    size_t bytes = 0;
    if (text_to_size(text, &bytes) && bytes <= MAX_SIZE) return bytes;
    errx(EXIT_USAGE, "\"%s\" is not a size; give bytes, with K, M or G, up to 1024G", text);
}

static void read_sizes(char *list)
{
    for (char *last = NULL; (last = strsep(&list, ","));) {
        size_t bytes = read_size(strsep(&last, ":"));
        size_t largest = last ? read_size(last) : bytes;
        if (largest < bytes) errx(EXIT_USAGE, "a range of sizes goes from small to large");
        for (; bytes <= largest; bytes = max_size(2 * bytes, 1)) {
            if (options.size_count == MAX_SIZES) errx(EXIT_USAGE, "at most %d sizes", MAX_SIZES);
            options.sizes[options.size_count++] = bytes;
        }
    }
}

static void read_metrics(char *list)
{
    bool is_all = strcmp(list, "all") == 0;
    for (int metric = 0; metric < METRICS; metric++) options.metrics[metric] = is_all;
    for (char *name = NULL; !is_all && (name = strsep(&list, ","));)
        options.metrics[choose("metric", name, metric_names, METRICS)] = true;
}

static void read_workload(const char *name)
{
    for (size_t i = 0; (options.workload = workload_name(i)); i++)
        if (strcmp(options.workload, name) == 0) return;
    errx(EXIT_USAGE, "\"%s\" is not a workload; see --help", name);
}

static void add_operations(const char *name)
{
    size_t before = options.operation_count;
    const struct operation *operation = NULL;
    for (size_t i = 0; (operation = operation_at(i)); i++) {
        if (strcmp(name, "all") != 0 && strcmp(name, operation->name) != 0) continue;
        if (options.operation_count == MAX_OPERATIONS)
            errx(EXIT_USAGE, "at most %d operations", MAX_OPERATIONS);
        options.operations[options.operation_count++] = operation;
    }
    if (options.operation_count == before)
        errx(EXIT_USAGE, "\"%s\" is not an operation; see --list", name);
}

static _Noreturn void inform(int option)
{
    if (option == 'h') fputs(usage, stdout);
    if (option == SHOW_VERSION) printf("sinew-perf (Sinew) %s\n", sinew_version());
    for (size_t i = 0; option == LIST && operation_at(i); i++) puts(operation_at(i)->name);
    if (fflush(stdout) != 0) err(EXIT_FAILURE, "cannot write the output");
    exit(EXIT_SUCCESS);
}

/* Returns VALIDATE, TUNE or 0. */
static int read_options(int argc, char **argv)
{
    int mode = 0;
    for (int option = 0;
         (option = getopt_long(argc, argv, "s:m:w:t:qh", long_options, NULL)) != -1;)
        switch (option) {
        case VALIDATE:
        case TUNE:
            if (mode && mode != option) errx(EXIT_USAGE, "choose --validate or --tune");
            mode = option;
            break;
        case 's':
            read_sizes(optarg);
            break;
        case 'm':
            read_metrics(optarg);
            break;
        case 'w':
            read_workload(optarg);
            break;
        case MATRIX:
            options.matrix = optarg;
            break;
        case SEED:
            options.seed = read_number("--seed", optarg, 0);
            break;
        case FORM:
            options.form = choose("form", optarg, form_names, FORMS);
            break;
        case MEMORY:
            options.memory = choose("kind of memory", optarg, memory_names, MEMORIES);
            break;
        case 't':
            options.batch_ms = read_number("--time", optarg, 1);
            break;
        case TIMEOUT:
            options.timeout_seconds = read_number("--timeout", optarg, 0);
            break;
        case JSON:
            options.json = true;
            break;
        case 'q':
            options.quiet = true;
            break;
        case 'h':
        case LIST:
        case SHOW_VERSION:
            inform(option);
        default:
            errx(EXIT_USAGE, "see --help");
        }
    return mode;
}

static void complete_options(int mode, int count, char **operands)
{
    if (options.json && mode) errx(EXIT_USAGE, "--json is for timings only");
#ifndef HAVE_JANSSON
    if (options.json) errx(EXIT_USAGE, "--json needs Jansson, which this build lacks");
#endif
    if (options.matrix && options.workload) errx(EXIT_USAGE, "choose --workload or --matrix");
    if (mode == TUNE && count > 1) errx(EXIT_USAGE, "--tune writes one file; see --help");
    for (int i = 0; i < count && mode != TUNE; i++) add_operations(operands[i]);
    if (!count && !mode && !options.matrix && !options.workload) add_operations("send");
    if (!count) add_operations(mode == VALIDATE ? "all" : "alltoallv");
    if (!options.workload) options.workload = mode == VALIDATE ? "uniform" : "equal";
    if (options.timeout_seconds < 0) options.timeout_seconds = mode == VALIDATE ? 60 : 0;
    if (!options.batch_ms) options.batch_ms = mode == TUNE ? 50 : 10;
}

int main(int argc, char **argv)
{
    options = (struct options){.metrics = {[LATENCY] = true, [BANDWIDTH] = true, [RATE] = true},
                               .timeout_seconds = -1};
    int mode = read_options(argc, argv);
    complete_options(mode, argc - optind, argv + optind);

    if (!job_join()) {
        warnx("FAILED to start: %s", sinew_last_error());
        if (mode == VALIDATE) print_machine();
        return EXIT_FAILURE;
    }
    workload_load();
    int status = mode == VALIDATE ? validate() : mode == TUNE ? tune(argv[optind]) : benchmark();
    workload_unload();
    job_leave();
    return status;
}
