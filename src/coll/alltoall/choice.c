#include "coll/alltoall/choice.h"

#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_IN_FLIGHT = 32, DEFAULT_PIECES = 4, PARAMETER_MAX = 1 << 30 };

static const struct {
    const char *name;
    const char *parameters;
} algorithms[] = {
    [ALGORITHM_AUTO] = {"auto", "radix=, window="},
    [ALGORITHM_LINEAR] = {"linear", "window="},
    [ALGORITHM_BRUCK] = {"bruck", "radix="},
    [ALGORITHM_PARLOGNA] = {"parlogna", "radix=, batch="},
    [ALGORITHM_PARLINNA] = {"parlinna", "coalesced, staggered, radix=, batch="},
    [ALGORITHM_ASYNC] = {"async", "coalesced, staggered, radix=, batch=, pieces="},
};

static int parse_parameter(const char *item, int length, struct choice *choice)
{
    char key[16];
    int key_length = (int)min_size(strcspn(item, "=") + 1, length);
    snprintf(key, sizeof key, "%.*s", key_length, item);
    if (!settings_list_has(algorithms[choice->name].parameters, key))
        return fail(SINEW_ERR_SETTING, "SINEW_ALLTOALLV cannot have \"%.*s\": %s takes %s", length,
                    item, algorithms[choice->name].name, algorithms[choice->name].parameters);
    if (!strchr(key, '=')) {
        choice->is_staggered = strcmp(key, "staggered") == 0;
        return SINEW_OK;
    }

    int *field = strcmp(key, "radix=") == 0    ? &choice->radix
                 : strcmp(key, "window=") == 0 ? &choice->window
                 : strcmp(key, "batch=") == 0  ? &choice->batch
                                               : &choice->pieces;
    int least = field == &choice->radix ? 2 : 1;
    char *end = NULL;
    long value = strtol(item + key_length, &end, 10);
    if (end != item + length || value < least || value > PARAMETER_MAX)
        return fail(SINEW_ERR_SETTING,
                    "SINEW_ALLTOALLV cannot have \"%.*s\": it takes a whole number from %d to %d",
                    length, item, least, PARAMETER_MAX);
    *field = (int)value;
    return SINEW_OK;
}

int choice_parse(const struct settings *settings, struct choice *choice)
{
    const char *text = settings->alltoallv;
    size_t length = strcspn(text, ":");
    size_t name = 0;
    while (name < COUNT_OF(algorithms) && (strlen(algorithms[name].name) != length ||
                                           memcmp(algorithms[name].name, text, length) != 0))
        name++;
    if (name == COUNT_OF(algorithms))
        return fail(SINEW_ERR_SETTING,
                    "SINEW_ALLTOALLV cannot be \"%.100s\": the choices are auto, linear, bruck, "
                    "parlogna, parlinna and async, with any parameters after a colon",
                    text);

    *choice = (struct choice){.name = name,
                              .radix = name == ALGORITHM_BRUCK ? 2 : 0,
                              .window = DEFAULT_IN_FLIGHT,
                              .batch = DEFAULT_IN_FLIGHT,
                              .pieces = name == ALGORITHM_ASYNC ? DEFAULT_PIECES : 1};
    const char *item = NULL;
    int result = SINEW_OK;
    for (text += length + (text[length] == ':');
         result == SINEW_OK && settings_next_item(&text, &item, &length);)
        result = parse_parameter(item, (int)length, choice);
    return result;
}
