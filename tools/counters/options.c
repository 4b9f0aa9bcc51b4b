#include "counters/options.h"

#include "common/cli.h"

#include <limits.h>
#include <sinew.h>
#include <string.h>

struct options options = {
    .sysfs = "/sys", .level = LEVEL_DEFAULT, .interval_ms = 100, .wait_seconds = 20};

static const char usage[] =
    "Usage: LAUNCHER sinew-counters [OPTION]... COMMAND [ARGUMENT]...\n"
    "Runs COMMAND, and prints how the counters of all hosts' NICs changed meanwhile.\n"
    "For example: srun -N 4 sinew-counters -e baseline ./program\n"
    "\n"
    "  -e, --experiment NAME  label the output\n"
    "  --json                 print JSON                               GATHER_CXI_JSON=1\n"
    "  --csv                  print CSV                                "
    "GATHER_CXI_OUTPUT_FORMAT=csv\n"
    "  --chrome               print the time series as a Chrome trace\n"
    "  -o, --output FILE      write there instead of to standard output\n"
    "  -c, --counters LIST    only these; * and ? are wildcards        GATHER_CXI_COUNTERS\n"
    "  -d, --devices LIST     only these NICs, likewise\n"
    "  -l, --level LEVEL      0 nothing, 1 or 2 the summary, 3 also    COUNTER_LEVEL\n"
    "                         each NIC's errors, 4 all of a NIC with\n"
    "                         errors, 5 all of each NIC\n"
    "  --series               add each NIC's time series               GATHER_CXI_DETAILED=1\n"
    "  -i, --interval MS      the same, at this interval, not 100 ms   GATHER_CXI_INTERVAL\n"
    "  --pin PROCESSORS       for the sampler: 3, 2-5, 1,7 or last     GATHER_CXI_CPU_PIN\n"
    "  --os-metrics           add the command's perf events            GATHER_CXI_OS_METRICS=1\n"
    "  -v, --verbose          tell what is read and sent               GATHER_CXI_LOG=1\n"
    "  --sysfs DIR            read DIR in place of /sys\n"
    "  --meet-in DIR          a folder that all hosts share; by default $HOME\n"
    "  --wait SECONDS         for the hosts to find each other; by default 20\n"
    "  --help                 print this\n"
    "  --version              print the library's version\n";

enum { JSON = 256, CSV, CHROME, SERIES, PIN, OS_METRICS, SYSFS, MEET_IN, WAIT, SHOW_VERSION };

static const struct option long_options[] = {
    {"experiment", required_argument, NULL, 'e'},
    {"json", no_argument, NULL, JSON},
    {"csv", no_argument, NULL, CSV},
    {"chrome", no_argument, NULL, CHROME},
    {"output", required_argument, NULL, 'o'},
    {"counters", required_argument, NULL, 'c'},
    {"devices", required_argument, NULL, 'd'},
    {"level", required_argument, NULL, 'l'},
    {"series", no_argument, NULL, SERIES},
    {"interval", required_argument, NULL, 'i'},
    {"pin", required_argument, NULL, PIN},
    {"os-metrics", no_argument, NULL, OS_METRICS},
    {"verbose", no_argument, NULL, 'v'},
    {"sysfs", required_argument, NULL, SYSFS},
    {"meet-in", required_argument, NULL, MEET_IN},
    {"wait", required_argument, NULL, WAIT},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, SHOW_VERSION},
    {0},
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* A bad variable never stops a job: gather_cxi_counters let it pass too. */
static long number_in(const char *name, long least, long most, long number)
{
    const char *text = variable(name);
    if (text && !read_whole_number(text, least, most, &number))
        warnx("%s takes %ld to %ld, so \"%s\" is ignored", name, least, most, text);
    return number;
}

static void read_variables(void)
{
    const char *format = variable("GATHER_CXI_OUTPUT_FORMAT");
    if (format ? strcasecmp(format, "json") == 0 : number_in("GATHER_CXI_JSON", 0, 1, 0))
        options.format = FORMAT_JSON;
    if (format && strncasecmp(format, "csv", strlen("csv")) == 0) options.format = FORMAT_CSV;
    options.counters = variable("GATHER_CXI_COUNTERS");
    options.pin = variable("GATHER_CXI_CPU_PIN");
    options.level = number_in("COUNTER_LEVEL", LEVEL_QUIET, LEVEL_ALL, options.level);
    options.interval_ms = number_in("GATHER_CXI_INTERVAL", 1, INT_MAX, options.interval_ms);
    options.has_series = number_in("GATHER_CXI_DETAILED", 0, 1, 0);
    options.has_os_metrics = number_in("GATHER_CXI_OS_METRICS", 0, 1, 0);
    options.logs = number_in("GATHER_CXI_LOG", 0, 1, 0);
}

static _Noreturn void inform(int option)
{
    if (option == 'h')
        fputs(usage, stdout);
    else
        printf("sinew-counters (Sinew) %s\n", sinew_version());
    finish_output(EXIT_LAUNCHER);
    exit(EXIT_SUCCESS);
}

static void read_option(int option)
{
    options.has_series |= option == SERIES || option == CHROME || option == 'i';
    options.has_os_metrics |= option == OS_METRICS;
    options.logs |= option == 'v';
    if (option == JSON) options.format = FORMAT_JSON;
    if (option == CSV) options.format = FORMAT_CSV;
    if (option == CHROME) options.format = FORMAT_CHROME;
    if (option == 'e') options.experiment = optarg;
    if (option == 'o') options.output = optarg;
    if (option == 'c') options.counters = optarg;
    if (option == 'd') options.devices = optarg;
    if (option == PIN) options.pin = optarg;
    if (option == SYSFS) options.sysfs = optarg;
    if (option == MEET_IN) options.meeting_folder = optarg;
    if (option == 'l')
        options.level = option_number(EXIT_LAUNCHER, "--level", LEVEL_QUIET, LEVEL_ALL);
    if (option == 'i') options.interval_ms = option_number(EXIT_LAUNCHER, "--interval", 1, INT_MAX);
    if (option == WAIT) options.wait_seconds = option_number(EXIT_LAUNCHER, "--wait", 1, INT_MAX);
    if (option == 'h' || option == SHOW_VERSION) inform(option);
    if (option == '?') errx(EXIT_LAUNCHER, "see --help");
}

void options_read(int argc, char **argv)
{
    read_variables();
    int option = 0;
    while ((option = getopt_long(argc, argv, "+e:o:c:d:l:i:vh", long_options, NULL)) != -1)
        read_option(option);
    if (optind == argc) errx(EXIT_LAUNCHER, "there is no command to run; see --help");
    options.command = argv + optind;
    if (options.has_series && options.format == FORMAT_TABLE) options.format = FORMAT_JSON;
    if (options.counters && strcmp(options.counters, "all") == 0) options.counters = NULL;
}
