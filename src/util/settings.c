#include "util/settings.h"

#include "util/error.h"
#include "util/settings_file.h"
#include "util/text.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define PREFIX "SINEW_"

enum { NAME_MAX_BYTES = 64 };

/* Each stores the value and returns NULL, or returns what it would have accepted. */
typedef const char *parser(const char *text, void *value);

static const char *parse_text(const char *text, void *value)
{
    size_t length = strlen(text);
    if (length >= SETTING_TEXT_MAX) return "at most 1023 characters";
    memcpy(value, text, length + 1);
    return NULL;
}

/* Secrets come from files, with or without the last newline. */
static const char *parse_secret(const char *text, void *value)
{
    const char *expected = parse_text(text, value);
    char *end = expected ? value : strchr(value, '\0');
    while (end > (char *)value && isspace((unsigned char)end[-1])) *--end = '\0';
    return expected;
}

static const char *parse_size(const char *text, void *value)
{
    return text_to_size(text, value) ? NULL : "a whole number of bytes, with K, M or G if you like";
}

static const char *parse_number(const char *text, void *value)
{
    char *rest = NULL;
    unsigned long long number = strtoull(text, &rest, 10);
    if (!isdigit((unsigned char)*text) || *rest || number > INT_MAX)
        return "a whole number from 0 to 2147483647";
    *(setting_number *)value = (int)number;
    return NULL;
}

static const char *parse_flag(const char *text, void *value)
{
    static const char *const words[] = {"0", "1", "no", "yes", "off", "on", "false", "true"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0) {
            *(setting_flag *)value = i % 2;
            return NULL;
        }
    return "yes or no";
}

static const struct row {
    const char *name;
    parser *parse;
    const char *fallback;
    const char *help;
    size_t offset;
} rows[] = {
#define SETTING(name, type, fallback, help)                                                        \
    {#name, parse_##type, fallback, help, offsetof(struct settings, name)},
#include "util/settings.def"
#undef SETTING
};

struct sinew_config {
    struct hooks hooks;
    char *values[COUNT_OF(rows)];
};

static const char *variable_of(const struct row *row, char variable[NAME_MAX_BYTES])
{
    snprintf(variable, NAME_MAX_BYTES, PREFIX "%s", row->name);
    for (char *c = variable; *c; c++) *c = (char)toupper((unsigned char)*c);
    return variable;
}

static const char *text_of(const sinew_config *config, const sinew_config *file,
                           const struct row *row)
{
    char variable[NAME_MAX_BYTES];
    const char *text = config ? config->values[row - rows] : NULL;
    if (!text) text = secure_getenv(variable_of(row, variable));
    if (!text || !*text) text = file->values[row - rows];
    return text && *text ? text : row->fallback;
}

static const char *shown(const struct row *row, const char *text)
{
    return row->parse == parse_secret && *text ? "(hidden)" : text;
}

static int store(const struct row *row, const char *text, struct settings *settings)
{
    char variable[NAME_MAX_BYTES];
    const char *expected = row->parse(text, (char *)settings + row->offset);
    if (!expected) return SINEW_OK;
    return fail(SINEW_ERR_SETTING, "%s cannot be \"%.100s\": the setting %s takes %s",
                variable_of(row, variable), shown(row, text), row->name, expected);
}

static size_t edit_distance(const char *known, const char *given, size_t given_length)
{
    size_t cost[NAME_MAX_BYTES] = {0};
    size_t length = strlen(known);
    for (size_t k = 0; k <= length; k++) cost[k] = k;
    for (size_t g = 0; g < given_length; g++) {
        size_t diagonal = cost[0]++;
        for (size_t k = 1; k <= length; k++) {
            size_t replaced = diagonal + (known[k - 1] != tolower((unsigned char)given[g]));
            diagonal = cost[k];
            cost[k] = min_size(replaced, min_size(cost[k], cost[k - 1]) + 1);
        }
    }
    return cost[length];
}

static const struct row *nearest_row(const char *name, size_t length)
{
    const struct row *nearest = rows;
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (edit_distance(row->name, name, length) < edit_distance(nearest->name, name, length))
            nearest = row;
    return nearest;
}

static void warn_of_unknown_variables(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncmp(*entry, PREFIX, strlen(PREFIX)) != 0) continue;
        size_t length = strcspn(*entry, "=");
        char known[NAME_MAX_BYTES];
        variable_of(nearest_row(*entry + strlen(PREFIX), length - strlen(PREFIX)), known);
        if (length != strlen(known) || memcmp(*entry, known, length) != 0)
            warning("%.*s is not a setting; the nearest is %s", (int)length, *entry, known);
    }
}

static const struct row *row_named(const char *name)
{
    const struct row *row = nearest_row(name, strlen(name));
    return strcasecmp(row->name, name) == 0 ? row : NULL;
}

const char *settings_given(const sinew_config *config, const char *name)
{
    const struct row *row = row_named(name);
    return row ? config->values[row - rows] : NULL;
}

static void clear(sinew_config *config)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) free(config->values[i]);
}

/* Also fills `file`, which the caller clears. */
static int load(const sinew_config *config, sinew_config *file, struct settings *settings)
{
    settings->hooks = config ? config->hooks : (struct hooks){0};
    warn_of_unknown_variables();
    const char *path = text_of(config, file, row_named("settings_file"));
    int result = *path ? settings_file_read(path, file) : SINEW_OK;
    /* The good settings count even after a bad one: they may say how to tell the other ranks. */
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        const char *text = text_of(config, file, row);
        store(row, row->fallback, settings);
        if (result == SINEW_OK)
            result = store(row, text, settings);
        else
            row->parse(text, (char *)settings + row->offset);
    }
    return result;
}

int settings_load(const sinew_config *config, struct settings *settings)
{
    sinew_config file = {0};
    int result = load(config, &file, settings);
    clear(&file);
    return result;
}

int sinew_config_create(sinew_config **config)
{
    if (!config) return fail(SINEW_ERR_ARGUMENT, "config is NULL");
    *config = calloc(1, sizeof **config);
    return *config ? SINEW_OK : fail_memory("a config");
}

int sinew_config_set(sinew_config *config, const char *name, const char *value)
{
    if (!config || !name || !value)
        return fail(SINEW_ERR_ARGUMENT, "the config, name or value is NULL");
    const struct row *row = row_named(name);
    if (!row)
        return fail(SINEW_ERR_SETTING, "\"%.100s\" is not a setting; the nearest is \"%s\"", name,
                    nearest_row(name, strlen(name))->name);
    struct settings trial;
    int result = *value ? store(row, value, &trial) : SINEW_OK;
    if (result != SINEW_OK) return result;
    char *copy = strdup(value);
    if (!copy) return fail_memory("a setting");
    free(config->values[row - rows]);
    config->values[row - rows] = copy;
    return SINEW_OK;
}

int sinew_config_set_allgather(sinew_config *config, int rank, int size,
                               sinew_allgather_function *allgather, void *user)
{
    if (!config || !allgather) return fail(SINEW_ERR_ARGUMENT, "the config or function is NULL");
    if (rank < 0 || rank >= size)
        return fail(SINEW_ERR_ARGUMENT, "there is no rank %d in a job of %d", rank, size);
    config->hooks.rank = rank;
    config->hooks.size = size;
    config->hooks.allgather = allgather;
    config->hooks.allgather_user = user;
    return SINEW_OK;
}

int sinew_config_set_idle(sinew_config *config, void (*idle)(void *user), void *user)
{
    if (!config) return fail(SINEW_ERR_ARGUMENT, "config is NULL");
    config->hooks.idle = idle;
    config->hooks.idle_user = user;
    return SINEW_OK;
}

void sinew_config_free(sinew_config *config)
{
    if (config) clear(config);
    free(config);
}

int sinew_list_settings(const sinew_config *config,
                        void (*visit)(const sinew_setting_info *info, void *user), void *user)
{
    if (!visit) return fail(SINEW_ERR_ARGUMENT, "visit is NULL");
    sinew_config file = {0};
    struct settings settings;
    int result = load(config, &file, &settings);
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++)
        visit(&(sinew_setting_info){.name = row->name,
                                    .value = shown(row, text_of(config, &file, row)),
                                    .default_value = row->fallback,
                                    .help = row->help},
              user);
    clear(&file);
    return result;
}
