/* The values of the settings in settings.def. */
#pragma once

#include <sinew.h>
#include <stdbool.h>
#include <string.h>

enum { SETTING_TEXT_MAX = 1024 };

typedef char setting_text[SETTING_TEXT_MAX];
typedef setting_text setting_secret; /* never shown */
typedef size_t setting_size;
typedef int setting_number;
typedef bool setting_flag;

/* What a config holds besides text. */
struct hooks {
    int rank;
    int size;
    sinew_allgather_function *allgather;
    void *allgather_user;
    void (*idle)(void *user);
    void *idle_user;
};

struct settings {
    struct hooks hooks;
#define SETTING(name, type, fallback, help) setting_##type name;
#include "util/settings.def"
#undef SETTING
};

/* From `config`, which may be NULL, else the environment, else the settings file, else the
 * defaults. After a failure the bad settings have their defaults. */
int settings_load(const sinew_config *config, struct settings *settings);

/* What `config` itself says for a setting, or NULL. */
const char *settings_given(const sinew_config *config, const char *name);

/* Steps through a list such as "a, b": gives the next item and its length, or false at the end. */
static inline bool settings_next_item(const char **list, const char **item, size_t *length)
{
    *item = *list + strspn(*list, ", \t");
    *length = strcspn(*item, ", \t");
    *list = *item + *length;
    return *length > 0;
}

static inline bool settings_list_has(const char *list, const char *name)
{
    const char *item = NULL;
    size_t length = 0;
    while (settings_next_item(&list, &item, &length))
        if (length == strlen(name) && memcmp(item, name, length) == 0) return true;
    return false;
}
