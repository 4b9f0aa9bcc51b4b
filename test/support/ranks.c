#include "support/ranks.h"

#include "util/settings.h"

#include <ctype.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { CHECK_SECONDS = 90, JOB_SECONDS = 300 };

const struct job *this_job;
sinew_comm *world;
int rank, ranks, next, previous;

static struct rank_check *checks;
static char whereabouts[256];

void register_check(struct rank_check *check)
{
    struct rank_check **place = &checks;
    for (; *place; place = &(*place)->later) {
        int order = strcmp((*place)->file, check->file);
        if (order > 0 || (order == 0 && (*place)->line > check->line)) break;
    }
    check->later = *place;
    *place = check;
}

static bool is_listed(const char *list, const struct rank_check *check)
{
    char file[NAME_MAX];
    const char *base = basename(check->file);
    snprintf(file, sizeof file, "%.*s", (int)strcspn(base, "."), base);
    return !list || !*list || settings_list_has(list, check->name) || settings_list_has(list, file);
}

static bool is_chosen(const struct job *job, const struct rank_check *check)
{
    return is_listed(job->checks, check) && is_listed(getenv("TEST_CHECKS"), check);
}

static bool uses_network(const struct job *job)
{
    return job->without_shm || job->hosts[strspn(job->hosts, (char[]){*job->hosts, 0})];
}

/* ---- In a rank ------------------------------------------------------------------------------- */

bool job_uses_network(void)
{
    return uses_network(this_job);
}

sinew_comm *world_open(const char *settings)
{
    sinew_config *config = NULL;
    EXPECT_OK(sinew_config_create(&config));
    char name[64], value[256];
    for (int used = 0; settings && sscanf(settings, " %63[^=]=%255s%n", name, value, &used) == 2;
         settings += used)
        EXPECT_OK(sinew_config_set(config, name, value));
    sinew_comm *comm = NULL;
    EXPECT_OK(sinew_init(config, &comm));
    sinew_config_free(config);
    EXPECT_EQUAL(sinew_rank(comm), rank);
    EXPECT_EQUAL(sinew_size(comm), ranks);
    return comm;
}

void expect_mention(const char *file, int line, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *error = sinew_last_error();
    for (const char *at = error; (at = strstr(at, text)); at++)
        if ((at == error || !isdigit(at[-1])) && !isdigit(at[length])) return;
    testing_fail(file, line, "\"%s\" does not mention \"%s\"", error, text);
}

void crowd_onto_one_core(void)
{
    int core = sched_getcpu();
    EXPECT_OK(sinew_bcast(world, &core, sizeof core, 0, NULL));
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    EXPECT_OK(sched_setaffinity(0, sizeof cores, &cores));
}

size_t memory_in_use(const char *kind)
{
    FILE *status = fopen("/proc/self/status", "r");
    EXPECT(status);
    char line[256];
    do EXPECT(fgets(line, sizeof line, status));
    while (strncmp(line, kind, strlen(kind)) != 0);
    fclose(status);
    return strtoul(line + strlen(kind) + 1, NULL, 10) * KIB;
}

static void report_and_exit(const char *file, int line, const char *text)
{
    fprintf(stderr, "%s:%d: %s%s\n", file, line, whereabouts, text);
    _exit(EXIT_FAILURE);
}

static void report_hang(int signal)
{
    (void)!writev(STDERR_FILENO,
                  (struct iovec[]){{whereabouts, strlen(whereabouts)}, {"hangs\n", 6}}, 2);
    _exit(128 + signal);
}

static void begin(const char *what)
{
    snprintf(whereabouts, sizeof whereabouts, "job %s, rank %d, %s: ", this_job->name, rank, what);
    alarm(testing_patience(CHECK_SECONDS * SECOND) / SECOND);
}

static void choose_transports(void)
{
    const char *network = getenv("TEST_NETWORK");
    if (!network) network = "tcp";
    char transports[256];
    snprintf(transports, sizeof transports, "%s%s", this_job->without_shm ? "" : "shm,", network);
    setenv("SINEW_TRANSPORTS", job_uses_network() ? transports : "", true);
    setenv("SINEW_HOST_NAME", (char[]){this_job->hosts[rank], 0}, true);
    setenv("SINEW_LIFELINE_DEVICES", "lo", false);
    if (runs_over_ip(network)) setenv("SINEW_DEVICES", "lo", false);
}

static int run_rank(void)
{
    testing_report = report_and_exit;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = report_hang}, NULL);
    const char *launched_as = getenv("PMI_RANK");
    EXPECT(launched_as);
    rank = (int)strtol(launched_as, NULL, 10);
    ranks = (int)strlen(this_job->hosts);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    choose_transports();

    begin("sinew_init");
    if (!this_job->without_world) world = world_open(this_job->settings);
    const char *verbosity = getenv("CK_VERBOSITY");
    for (const struct rank_check *check = checks; check; check = check->later) {
        if (!is_chosen(this_job, check)) continue;
        int64_t start = clock_now();
        begin(check->name);
        check->run();
        if (world) {
            EXPECT_OK(sinew_barrier(world, NULL));
            EXPECT_EQUAL(sinew_probe(world, SINEW_ANY_RANK, SINEW_ANY_TAG, &(sinew_status){0}, 0),
                         SINEW_ERR_TIMEOUT);
            EXPECT_OK(sinew_barrier(world, NULL));
        }
        if (rank == 0 && verbosity && strcmp(verbosity, "verbose") == 0)
            fprintf(stderr, "%s%d ms\n", whereabouts, (int)((clock_now() - start) / MILLISECOND));
    }
    begin("sinew_finalize");
    if (world) EXPECT_OK(sinew_finalize(world));
    return EXIT_SUCCESS;
}

/* ---- In the test program --------------------------------------------------------------------- */

static const struct job *all_jobs;
static const char *program;

START_TEST(job_passes)
{
    const struct job *job = &all_jobs[_i];
    int status = shell("exec \"${BUILD_DIR:-.}/tools/sinew-run\" -n %zu '%s' %s",
                       strlen(job->hosts), program, job->name);
    EXPECT_THAT(status == 0, "job %s, on hosts %s, ended with status %d", job->name, job->hosts,
                status);
}
END_TEST

static bool has_checks(const struct job *job, const char *list)
{
    for (const struct rank_check *check = checks; check; check = check->later)
        if (is_listed(job->checks, check) && is_listed(list, check)) return true;
    return false;
}

/* Each name in TEST_CHECKS must be that of a check which some job has. */
static bool are_names_known(const struct job *jobs, size_t count)
{
    const char *list = getenv("TEST_CHECKS"), *item = NULL;
    for (size_t length = 0; list && settings_next_item(&list, &item, &length);) {
        char name[NAME_MAX];
        snprintf(name, sizeof name, "%.*s", (int)length, item);
        bool is_known = false;
        for (const struct job *job = jobs; job < jobs + count; job++)
            is_known |= has_checks(job, name);
        if (!is_known) return printf("TEST_CHECKS names %s, which no job has\n", name), false;
    }
    return true;
}

int run_jobs(int argc, char **argv, const struct job *jobs, size_t count)
{
    for (this_job = jobs; argc == 2 && this_job < jobs + count; this_job++)
        if (strcmp(this_job->name, argv[1]) == 0) return run_rank();

    if (!are_names_known(jobs, count)) return EXIT_FAILURE;
    all_jobs = jobs;
    program = argv[0];
    bool has_network = getenv("TEST_NETWORK") || network_is_built();
    Suite *suite = suite_create(basename(program));
    for (const struct job *job = jobs; job < jobs + count; job++) {
        if (!has_checks(job, NULL))
            return printf("job %s names no check\n", job->name), EXIT_FAILURE;
        if (!has_checks(job, getenv("TEST_CHECKS"))) continue;
        if (uses_network(job) && !has_network) {
            printf("job %s is skipped: this build has no libfabric module\n", job->name);
            continue;
        }
        char tags[256];
        snprintf(tags, sizeof tags, "%s %s", uses_network(job) ? "network" : "local",
                 job->tags ? job->tags : "");
        TCase *tests = tcase_create(job->name);
        tcase_set_tags(tests, tags);
        tcase_set_timeout(tests, JOB_SECONDS);
        tcase_add_loop_test(tests, job_passes, job - jobs, job - jobs + 1);
        suite_add_tcase(suite, tests);
    }
    return testing_run(srunner_create(suite));
}
