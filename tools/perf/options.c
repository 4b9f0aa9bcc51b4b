#include "perf/options.h"

#include "perf/operation.h"

#define MAX_SIZE (MIB * MIB)

static const char usage[] =
    "Usage: LAUNCHER sinew-perf [OPTION]... [OPERATION]...\n"
    "       LAUNCHER sinew-perf --validate [OPTION]... [OPERATION]...\n"
    "       LAUNCHER sinew-perf --tune [FILE]\n"
    "Times operations over a sweep of sizes: by default send and alltoallv; \"all\" for all.\n"
    "For example: sinew-run -n 2 sinew-perf -s 8:64K send put allreduce\n"
    "An operation can have its own form, memory, workload and sizes: alltoallv/streamed/sparse=1M\n"
    "\n"
    "  --validate           check every byte of all operations, and print a report\n"
    "  --tune               measure the cost model's inputs, and write a settings file\n"
    "  -s, --sizes LIST     bytes, such as 8,4K or the doubling range 1:4M\n"
    "  -m, --metrics LIST   latency, bandwidth, rate, overlap, sleep-overlap, footprint or all;\n"
    "                       by default the first three\n"
    "  -w, --workload NAME  an all-to-all's blocks: equal (the default), uniform, normal,\n"
    "                       power-law, sparse or hot-spot\n"
    "  --matrix FILE        or their bytes from a CSV file, with a row for each sender\n"
    "  --seed NUMBER        for the workload's sizes\n"
    "  --form FORM          blocking (the default), nonblocking, persistent, streamed or threaded\n"
    "  --memory KIND        buffers from malloc (the default) or from sinew\n"
    "  --offset BYTES       of the buffers from the start of a page\n"
    "  --touch              write what is sent, read what is received, and move the root on\n"
    "  -t, --time MS        the length of each of a figure's five batches; by default 10\n"
    "  --timeout SECONDS    give up on a case that takes longer; 60 for --validate, 0 for never\n"
    "  --json               print JSON instead of tables\n"
    "  -q, --quiet          do not show progress\n"
    "  --list               list the operations, what a size measures in each, and their forms\n"
    "  --help               print this\n"
    "  --version            print the library's version\n";

enum {
    VALIDATE = 256,
    TUNE,
    MATRIX,
    SEED,
    FORM,
    MEMORY,
    OFFSET,
    TOUCH,
    TIMEOUT,
    JSON,
    LIST,
    SHOW_VERSION
};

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
    {"offset", required_argument, NULL, OFFSET},
    {"touch", no_argument, NULL, TOUCH},
    {"time", required_argument, NULL, 't'},
    {"timeout", required_argument, NULL, TIMEOUT},
    {"json", no_argument, NULL, JSON},
    {"quiet", no_argument, NULL, 'q'},
    {"list", no_argument, NULL, LIST},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, SHOW_VERSION},
    {0},
};

/* -1 if it is not there. */
static int find(const char *text, const char *const *names, int count)
{
    while (--count >= 0 && strcmp(text, names[count]) != 0) continue;
    return count;
}

static int choose(const char *what, const char *text, const char *const *names, int count)
{
    int index = find(text, names, count);
    if (index < 0) errx(EXIT_USAGE, "\"%s\" is not a %s; see --help", text, what);
    return index;
}

static size_t read_size(const char *text)
{
    size_t bytes = 0;
    if (text_to_size(text, &bytes) && bytes <= MAX_SIZE) return bytes;
    errx(EXIT_USAGE, "\"%s\" is not a size; give bytes, with K, M or G, up to 1024G", text);
}

static void read_sizes(char *list, struct series *series)
{
    for (char *last = NULL; (last = strsep(&list, ","));) {
        size_t bytes = read_size(strsep(&last, ":"));
        size_t largest = last ? read_size(last) : bytes;
        if (largest < bytes) errx(EXIT_USAGE, "a range of sizes goes from small to large");
        for (; bytes <= largest; bytes = max_size(2 * bytes, 1)) {
            if (series->size_count == MAX_SIZES) errx(EXIT_USAGE, "at most %d sizes", MAX_SIZES);
            series->sizes[series->size_count++] = bytes;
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

static void qualify(struct series *series, const char *word)
{
    int form = find(word, form_names, FORMS), memory = find(word, memory_names, MEMORIES);
    if (strcmp(word, "one-root") == 0)
        series->has_one_root = true;
    else if (form >= 0)
        series->form = form;
    else if (memory >= 0)
        series->memory = memory;
    else
        series->workload = choose("form, memory or workload", word, workload_names, WORKLOADS);
}

static void add_series(const char *name, struct series series)
{
    size_t before = options.series_count;
    for (size_t i = 0; (series.operation = operation_at(i)); i++) {
        if (strcmp(name, "all") != 0 && strcmp(name, series.operation->name) != 0) continue;
        options.series =
            must_allocate(reallocarray(options.series, options.series_count + 1, sizeof series));
        options.series[options.series_count++] = series;
    }
    if (options.series_count == before)
        errx(EXIT_USAGE, "\"%s\" is not an operation; see --list", name);
}

/* NAME[/QUALIFIER]...[=SIZES] */
static void read_operand(char *text, struct series series)
{
    char *words = strsep(&text, "=");
    if (text) {
        series.size_count = 0;
        read_sizes(text, &series);
    }
    const char *name = strsep(&words, "/");
    while (words) qualify(&series, strsep(&words, "/"));
    add_series(name, series);
}

static void list_operation(const struct operation *operation)
{
    const char *size = operation->is_per_rank ? "block" : "buffer";
    printf("%-20s %-7s", operation->name, operation->has_one_size ? "fixed" : size);
    for (enum form form = 0; form < FORMS; form++)
        if (operation_is_timed_in(operation, form)) printf(" %s", form_names[form]);
    putchar('\n');
}

static _Noreturn void inform(int option)
{
    if (option == 'h') fputs(usage, stdout);
    if (option == SHOW_VERSION) printf("sinew-perf (Sinew) %s\n", sinew_version());
    for (size_t i = 0; option == LIST && operation_at(i); i++) list_operation(operation_at(i));
    finish_output(EXIT_FAILURE);
    exit(EXIT_SUCCESS);
}

static void choose_mode(enum mode mode)
{
    if (options.mode != TIMING && options.mode != mode)
        errx(EXIT_USAGE, "choose --validate or --tune");
    options.mode = mode;
}

static void read_flags(int argc, char **argv, struct series *defaults)
{
    for (int option = 0;
         (option = getopt_long(argc, argv, "s:m:w:t:qh", long_options, NULL)) != -1;)
        switch (option) {
        case VALIDATE:
            choose_mode(VALIDATION);
            break;
        case TUNE:
            choose_mode(TUNING);
            break;
        case 's':
            read_sizes(optarg, defaults);
            break;
        case 'm':
            read_metrics(optarg);
            break;
        case 'w':
            defaults->workload = choose("workload", optarg, workload_names, WORKLOADS);
            break;
        case MATRIX:
            options.matrix = optarg;
            break;
        case SEED:
            options.seed = option_number(EXIT_USAGE, "--seed", 0, INT_MAX);
            break;
        case FORM:
            defaults->form = choose("form", optarg, form_names, FORMS);
            break;
        case MEMORY:
            defaults->memory = choose("kind of memory", optarg, memory_names, MEMORIES);
            break;
        case OFFSET:
            options.offset = option_number(EXIT_USAGE, "--offset", 0, INT_MAX);
            break;
        case TOUCH:
            options.touch = true;
            break;
        case 't':
            options.batch_ms = option_number(EXIT_USAGE, "--time", 1, INT_MAX);
            break;
        case TIMEOUT:
            options.timeout_seconds = option_number(EXIT_USAGE, "--timeout", 0, INT_MAX);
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
}

static void read_operands(int count, char **operands, struct series defaults)
{
    bool wants_all_to_all = options.matrix || defaults.workload != WORKLOADS;
    if (options.matrix && defaults.workload != WORKLOADS)
        errx(EXIT_USAGE, "choose --workload or --matrix");
    if (defaults.workload == WORKLOADS)
        defaults.workload = options.mode == VALIDATION ? UNIFORM : EQUAL;
    for (int i = 0; i < count; i++) read_operand(operands[i], defaults);
    if (count) return;
    if (options.mode == TIMING && !wants_all_to_all) add_series("send", defaults);
    add_series(options.mode == VALIDATION ? "all" : "alltoallv", defaults);
}

void options_read(int argc, char **argv)
{
    options = (struct options){.metrics = {[LATENCY] = true, [BANDWIDTH] = true, [RATE] = true},
                               .timeout_seconds = -1};
    struct series defaults = {.workload = WORKLOADS /* none was chosen */};
    read_flags(argc, argv, &defaults);
    if (options.json && options.mode != TIMING) errx(EXIT_USAGE, "--json is for timings only");
#ifndef HAVE_JANSSON
    if (options.json) errx(EXIT_USAGE, "--json needs Jansson, which this build lacks");
#endif
    if (options.timeout_seconds < 0) options.timeout_seconds = options.mode == VALIDATION ? 60 : 0;
    if (!options.batch_ms) options.batch_ms = options.mode == TUNING ? 50 : 10;
    if (options.mode != TUNING)
        read_operands(argc - optind, argv + optind, defaults);
    else if (argc - optind > 1)
        errx(EXIT_USAGE, "--tune writes one file; see --help");
    else
        options.tuned_file = argv[optind];
}
