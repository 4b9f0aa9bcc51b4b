/* Settings, and the calls that need no context. On one rank. */
#include "support/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void expect_init_failure(const char *variable, const char *value, int code)
{
    sinew_comm *comm = NULL;
    setenv(variable, value, true);
    EXPECT_EQUAL(sinew_init(NULL, &comm), code);
    EXPECT(!comm);
    unsetenv(variable);
}

ON_RANKS(fails_init_with_the_valid_choices)
{
    expect_init_failure("SINEW_ARENA_SIZE", "lots", SINEW_ERR_SETTING);
    EXPECT_MENTION("SINEW_ARENA_SIZE"), EXPECT_MENTION("lots"), EXPECT_MENTION("K, M or G");
    expect_init_failure("SINEW_TRANSPORTS", "shm,pigeon", SINEW_ERR_SETTING);
    EXPECT_MENTION("pigeon"), EXPECT_MENTION("tcp");
}

ON_RANKS(never_falls_back_from_a_named_transport)
{
    sinew_config *config = NULL;
    sinew_comm *comm = NULL;
    EXPECT_OK(sinew_config_create(&config));
    EXPECT_OK(sinew_config_set(config, "transports", "shm,ofi:pigeon"));
    EXPECT_ERROR(sinew_init(config, &comm), SINEW_ERR_TRANSPORT, "pigeon");
    sinew_config_free(config);
}

ON_RANKS(refuses_bad_values_and_names)
{
    static const char *const bad[][2] = {
        {"arena_size", "-1"},  {"arena_size", "1.5M"},  {"arena_size", "99999999999999G"},
        {"arena_size", "4MM"}, {"rails", "2147483648"}, {"rails", "two"},
        {"rdma_cm", "maybe"}};
    sinew_config *config = NULL;
    EXPECT_OK(sinew_config_create(&config));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        EXPECT_ERROR(sinew_config_set(config, bad[i][0], bad[i][1]), SINEW_ERR_SETTING, "%s",
                     bad[i][1]);
    EXPECT_ERROR(sinew_config_set(config, "arena_sise", "1M"), SINEW_ERR_SETTING, "arena_size");
    EXPECT_EQUAL(sinew_config_set(config, NULL, "1"), SINEW_ERR_ARGUMENT);
    sinew_config_free(config);
    sinew_config_free(NULL);
}

static void note_arena_size(const sinew_setting_info *info, void *value)
{
    if (strcmp(info->name, "arena_size") != 0) return;
    snprintf(value, 32, "%s", strcmp(info->value, info->default_value) ? info->value : "default");
}

static void expect_arena_size(const sinew_config *config, const char *wanted)
{
    char value[32] = "";
    EXPECT_OK(sinew_list_settings(config, note_arena_size, value));
    EXPECT_THAT(strcmp(value, wanted) == 0, "arena_size is %s, not %s", value, wanted);
}

ON_RANKS(prefers_the_config_to_the_environment)
{
    sinew_config *config = NULL;
    EXPECT_OK(sinew_config_create(&config));
    expect_arena_size(config, "default");
    setenv("SINEW_ARENA_SIZE", "128K", true);
    expect_arena_size(config, "128K");
    EXPECT_OK(sinew_config_set(config, "arena_size", "256 KiB"));
    expect_arena_size(config, "256 KiB");
    sinew_config_free(config);
    setenv("SINEW_ARENA_SIZE", "lots", true);
    EXPECT_OK(sinew_finalize(world_open("arena_size=1M")));
    unsetenv("SINEW_ARENA_SIZE");
}

/* Gives what a context prints in its life. */
static const char *complaints(void)
{
    static char text[1024];
    int saved = dup(STDERR_FILENO), capture = memfd_create("stderr", 0);
    dup2(capture, STDERR_FILENO);
    sinew_comm *comm = NULL;
    int result = sinew_init(NULL, &comm);
    if (result == SINEW_OK) result = sinew_finalize(comm);
    dup2(saved, STDERR_FILENO);
    EXPECT_OK(result);
    memset(text, 0, sizeof text);
    EXPECT(pread(capture, text, sizeof text - 1, 0) >= 0);
    close(capture);
    close(saved);
    return text;
}

ON_RANKS(warns_only_of_an_unknown_variable)
{
    EXPECT(!*complaints());
    setenv("SINEW_TRANSPROTS", "shm", true);
    const char *text = complaints();
    EXPECT(strstr(text, "SINEW_TRANSPROTS") && strstr(text, "SINEW_TRANSPORTS"));
    unsetenv("SINEW_TRANSPROTS");
}

static void count_usable(const sinew_transport_info *info, void *count)
{
    EXPECT(strcmp(info->name, "shm") == 0 ? !info->problem : info->problem && *info->problem);
    *(int *)count += !info->problem;
}

ON_RANKS(lists_transports_with_their_problems)
{
    sinew_config *config = NULL;
    int usable = 0;
    EXPECT_OK(sinew_config_create(&config));
    EXPECT_OK(sinew_config_set(config, "transports", "shm"));
    EXPECT_OK(sinew_list_transports(config, count_usable, &usable));
    EXPECT_EQUAL(usable, 1);
    sinew_config_free(config);
}

ON_RANKS(describes_each_code_and_its_version)
{
    for (int code = SINEW_OK; code >= SINEW_ERR_UNSUPPORTED; code--)
        for (int other = 1; other > code; other--)
            EXPECT(strcmp(sinew_strerror(code), sinew_strerror(other)) != 0);
    EXPECT(*sinew_strerror(INT32_MIN));
    EXPECT_OK(shell("echo '%s' | grep -qxE '[0-9]+[.][0-9]+[.][0-9]+'", sinew_version()));
}
