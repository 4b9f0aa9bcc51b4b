/* The examples, as a user runs them. Each test has a scratch folder as its current one. */
#include "support/testing.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RUN "\"$BUILD_DIR/tools/sinew-run\" -n "
#define SORT " \"$BUILD_DIR/examples/sort\" "
#define HELLO " \"$BUILD_DIR/examples/hello\" "

#define EXPECT_SHELL(...) EXPECT_THAT(shell(__VA_ARGS__) == 0, __VA_ARGS__)

static char scratch[PATH_MAX];

static void enter_scratch(void)
{
    char folder[] = "scratch-XXXXXX";
    EXPECT_OK(chdir(scratch));
    EXPECT(mkdtemp(folder));
    EXPECT_OK(chdir(folder));
}

/* Each line is the prefix, and up to `most_random` of the first `choices` bytes of the alphabet. */
static const struct input {
    size_t lines, prefix, most_random, choices;
    bool balanced;
} inputs[] = {
    {60000, 0, 30, 10, true},   /* anything */
    {60000, 0, 9, 2, true},     /* NULs, which look like padding */
    {60000, 0, 0, 1, true},     /* empty lines */
    {60000, 20, 0, 1, true},    /* equal lines */
    {30000, 100, 20, 10, true}, /* a common beginning */
    {400, 20000, 0, 1, true},   /* long and equal */
    {400, 0, 20000, 10, true},  /* long */
    {2000, 1000, 12, 3, false}, /* different only beyond what a sample holds */
    {2, 3000000, 5, 10, false}, /* longer than a rank's share */
    {1, 1, 0, 1, false},        {0, 0, 0, 1, false},
};

/* Writes `in`, and what sort(1) makes of it as `wanted`. */
static void make_input(const struct input *input, bool final_newline)
{
    static const char alphabet[] = "\0a\r\t\v\x01 b\x80\xff";
    FILE *file = fopen("in", "w");
    EXPECT(file);
    uint64_t random = input->lines;
    for (size_t line = 0; line < input->lines; line++) {
        for (size_t i = 0; i < input->prefix; i++) putc_unlocked('p', file);
        for (size_t i = random_below(&random, input->most_random + 1); i--;)
            putc_unlocked(alphabet[random_below(&random, input->choices)], file);
        if (final_newline || line + 1 < input->lines) putc_unlocked('\n', file);
    }
    EXPECT_OK(fclose(file));
    EXPECT_SHELL("LC_ALL=C sort in >wanted");
}

START_TEST(hello_runs_alone_and_in_a_job)
{
    EXPECT_SHELL(HELLO "| grep -qx 'rank 0 of 1 heard from rank 0'");
    EXPECT_SHELL(RUN "3" HELLO ">out && test $(sort -u out | grep -c 'of 3 heard') = 3");
}
END_TEST

START_TEST(sorts_as_the_c_locale_does)
{
    make_input(&inputs[_i], _i % 2 == 0);
    EXPECT_SHELL(SORT "-o out in >report && cmp out wanted");
    EXPECT_SHELL(RUN "5" SORT "-o out in >report && cmp out wanted");
    EXPECT_SHELL("grep -q \" $(wc -l <wanted) lines .* MB/s\" report");
    if (inputs[_i].balanced) EXPECT_SHELL("grep -q 'largest share 2[0-4]%%' report");
}
END_TEST

START_TEST(sorts_generated_keys)
{
    EXPECT_SHELL(RUN "3" SORT "-o out >report && LC_ALL=C sort -cu out");
    EXPECT_SHELL("test -s out && grep -q \" $(wc -l <out) lines\" report");
}
END_TEST

START_TEST(replaces_its_own_input)
{
    make_input(inputs, true);
    EXPECT_SHELL("chmod 640 in && ln -s in link && " RUN "3" SORT "-o link in >/dev/null");
    EXPECT_SHELL("cmp in wanted && test -L link && test $(stat -c %%a in) = 640");
    EXPECT_SHELL("test $(ls | wc -l) = 3");
}
END_TEST

START_TEST(reads_and_writes_pipes)
{
    make_input(inputs, false);
    EXPECT_SHELL("cat in |" RUN "3" SORT "-o /dev/stdout - 2>report | cmp - wanted");
    EXPECT_SHELL("mkfifo pipe && { cat in >pipe &" RUN "3" SORT "-o out pipe >report; }");
    EXPECT_SHELL("cmp out wanted && grep -q 'largest share 3[0-9]%%' report");
}
END_TEST

static const struct {
    const char *arguments, *complaint;
} mistakes[] = {
    {"-o in absent", "cannot open absent: No such file"},
    {"-o in .", "cannot read .: Is a directory"},
    {"-o . in", "cannot write .: Is a directory"},
    {"-o absent/out in", "cannot write absent/out: No such file"},
    {"-o /dev/full in", "cannot write /dev/full: No space"},
    {"in in", "usage: sort"},
};

START_TEST(says_what_is_wrong_and_loses_nothing)
{
    make_input(inputs, true);
    EXPECT_SHELL("cp in before && ! " RUN "3" SORT "%s 2>errors", mistakes[_i].arguments);
    EXPECT_SHELL("grep -qF '%s' errors && cmp in before", mistakes[_i].complaint);
}
END_TEST

/* Alone, because the limit would also apply to shared memory. */
START_TEST(keeps_its_input_when_the_output_does_not_fit)
{
    make_input(inputs, true);
    EXPECT_SHELL("cp in before && ulimit -f 100 && !" SORT "-o in in 2>errors");
    EXPECT_SHELL("grep -q 'File too large' errors && cmp in before && test $(ls | wc -l) = 4");
}
END_TEST

START_TEST(sorts_across_hosts)
{
    make_input(inputs, true);
    EXPECT_SHELL("\"$SOURCE_DIR/test/support/cluster\" 2 sh -c 'mpiexec.hydra -launcher ssh "
                 "-launcher-exec $CLUSTER_RSH -hosts $CLUSTER_HOSTS -ppn 2 -n 3" SORT
                 "-o out in' >report");
    EXPECT_SHELL("cmp out wanted && grep -q 'on 3 ranks' report");
}
END_TEST

START_TEST(builds_against_the_installed_library)
{
    make_input(inputs, true);
    EXPECT_SHELL(
        "MAKEFLAGS= make -C \"$BUILD_DIR\" install DESTDIR=\"$PWD/root\" >log 2>&1 || ! cat log");
    EXPECT_SHELL(
        "export PKG_CONFIG_SYSROOT_DIR=\"$PWD/root\" "
        "PKG_CONFIG_LIBDIR=\"$(dirname \"$(find \"$PWD/root\" -name sinew.pc)\")\"; "
        "for example in \"$SOURCE_DIR\"/examples/*.c; do "
        "$CC $CFLAGS -O0 -Wall -Wextra -Werror -o $(basename \"$example\" .c) \"$example\" "
        "$(pkg-config --cflags --libs sinew) $LDFLAGS || exit; done");
    EXPECT_SHELL("unset SINEW_MODULE_DIR; export SINEW_DEVICES=lo SINEW_TRANSPORTS=%s "
                 "LD_LIBRARY_PATH=\"$(dirname \"$(find \"$PWD/root\" -name libsinew.so)\")\"; "
                 "\"$(find root -name sinew-run -type f)\" -n 2 ./sort -o out in >report && "
                 "./hello >report && cmp out wanted",
                 network_is_built() ? "tcp" : "shm");
}
END_TEST

START_TEST(exports_exactly_what_the_header_declares)
{
    EXPECT_SHELL("nm -D --defined-only \"$BUILD_DIR/.libs/libsinew.so\" | awk '$2 != \"A\"' | "
                 "sed 's/.* //; s/@.*//' | grep -v '^sinew_private_' | sort >exported");
    EXPECT_SHELL("grep -oE '^[a-z].*[ *]sinew_[a-z0-9_]+[(]' \"$SOURCE_DIR/include/sinew.h\" | "
                 "grep -v ^typedef | "
                 "sed 's/.*[ *]//; s/.$//' | sort | diff - exported && test -s exported");
}
END_TEST

START_TEST(serves_a_program_in_c_plus_plus)
{
    FILE *file = fopen("user.cc", "w");
    EXPECT(file);
    fputs("#include <sinew.h>\n"
          "int reduce(sinew_comm *world, double *x)\n"
          "{ return sinew_allreduce(world, SINEW_IN_PLACE, x, 1, SINEW_FLOAT64, SINEW_SUM, 0); }\n",
          file);
    EXPECT_OK(fclose(file));
    EXPECT_SHELL("c++ -std=c++11 -pedantic -Wall -Wextra -Werror -I\"$SOURCE_DIR/include\" "
                 "-c user.cc && nm user.o | grep -q ' U sinew_allreduce$'");
}
END_TEST

static bool is_possible(const char *condition, const char *otherwise)
{
    if (shell("{ %s; } >/dev/null 2>&1", condition) == 0) return true;
    printf("skipped: %s\n", otherwise);
    return false;
}

static TCase *add_case(Suite *suite, const char *name)
{
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, 300);
    tcase_add_checked_fixture(tests, enter_scratch, NULL);
    suite_add_tcase(suite, tests);
    return tests;
}

int main(void)
{
    char folder[] = "examples-XXXXXX";
    if (!mkdtemp(folder) || !realpath(folder, scratch)) return perror(folder), EXIT_FAILURE;

    Suite *suite = suite_create("examples");
    TCase *tests = add_case(suite, "local");
    tcase_add_test(tests, hello_runs_alone_and_in_a_job);
    tcase_add_loop_test(tests, sorts_as_the_c_locale_does, 0, COUNT_OF(inputs));
    tcase_add_test(tests, sorts_generated_keys);
    tcase_add_test(tests, replaces_its_own_input);
    tcase_add_test(tests, reads_and_writes_pipes);
    tcase_add_loop_test(tests, says_what_is_wrong_and_loses_nothing, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, keeps_its_input_when_the_output_does_not_fit);

    tests = add_case(suite, "embedding");
    tcase_add_test(tests, builds_against_the_installed_library);
    tcase_add_test(tests, exports_exactly_what_the_header_declares);
    if (is_possible("command -v c++", "the header's use from C++ needs a C++ compiler"))
        tcase_add_test(tests, serves_a_program_in_c_plus_plus);

    if (network_is_built() &&
        is_possible("test $(id -u) = 0 && command -v mpiexec.hydra && command -v ip && "
                    "unshare --net --mount true",
                    "sorting across hosts needs root, namespaces, iproute2 and Hydra"))
        tcase_add_test(add_case(suite, "hosts"), sorts_across_hosts);

    int status = testing_run(srunner_create(suite));
    return shell("rm -rf %s", folder) ? EXIT_FAILURE : status;
}
