#include "transport/catalog.h"

#include "transport/shm/shm.h"
#include "util/error.h"
#include "util/module.h"

#include <stdio.h>

#define ANY_OFI "ofi:"

/* Best first. */
static const struct entry {
    const char *name;
    const char *module; /* NULL: built in */
    int max_ranks;      /* larger jobs take it only if it is named; 0 for no limit */
} entries[] = {
    {"shm", NULL, 0},     {"efa", "ofi", 0},  {"cxi", "ofi", 0},  {"opx", "ofi", 0},
    {"rc", "verbs", 256}, {"dc", "verbs", 0}, {"ud", "verbs", 0}, {"tcp", "ofi", 0},
};

static const struct entry *entry_named(const char *name)
{
    static const struct entry any_ofi = {ANY_OFI, "ofi", 0};
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (strcmp(entries[i].name, name) == 0) return &entries[i];
    bool is_ofi = strncmp(name, ANY_OFI, strlen(ANY_OFI)) == 0 && name[strlen(ANY_OFI)];
    return is_ofi ? &any_ofi : NULL;
}

static int fail_unknown(const char *item, size_t length)
{
    char names[256] = "";
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s, ", entries[i].name);
    return fail(SINEW_ERR_SETTING,
                "SINEW_TRANSPORTS cannot name \"%.*s\": the choices are %sor " ANY_OFI
                "NAME for another libfabric provider",
                (int)min_size(length, 100), item, names);
}

static void add_network(struct transport_choices *choices, const char *name)
{
    snprintf(choices->network[choices->network_count++], TRANSPORT_NAME_MAX, "%s", name);
}

int catalog_choose(const struct settings *settings, int job_size, struct transport_choices *choices)
{
    const char *list = settings->transports;
    bool excludes = *list == '^';
    list += excludes;
    *choices = (struct transport_choices){.demanded = *list && !excludes};

    const char *item = NULL;
    size_t length = 0;
    for (const char *rest = list; settings_next_item(&rest, &item, &length);) {
        char name[TRANSPORT_NAME_MAX];
        snprintf(name, sizeof name, "%.*s", (int)length, item);
        const struct entry *entry = length < sizeof name ? entry_named(name) : NULL;
        if (!entry) return fail_unknown(item, length);
        if (excludes || strcmp(entry->name, ANY_OFI) != 0) continue;
        if (choices->network_count == CATALOG_MAX - COUNT_OF(entries))
            return fail(SINEW_ERR_SETTING, "SINEW_TRANSPORTS names too many libfabric providers");
        add_network(choices, name);
    }

    for (const struct entry *entry = entries; entry < entries + COUNT_OF(entries); entry++) {
        if (settings_list_has(list, entry->name) != choices->demanded) continue;
        if (!entry->module)
            choices->shm = true;
        else if (choices->demanded || !entry->max_ranks || job_size <= entry->max_ranks)
            add_network(choices, entry->name);
    }
    return SINEW_OK;
}

static int find_provider(const struct settings *settings, const char *name,
                         const struct provider **provider)
{
    const char *module = entry_named(name)->module;
    const void *address = &shm_provider;
    int result = module ? module_load(settings, module, "sinew_provider", &address) : SINEW_OK;
    *provider = address;
    return result;
}

int catalog_open(const struct transport_params *params, struct transport **transport)
{
    const struct provider *provider = NULL;
    int result = find_provider(params->settings, params->name, &provider);
    return result == SINEW_OK ? provider->open(params, transport) : result;
}

static void list_one(const struct settings *settings, const char *name, transport_visitor *visit,
                     void *user)
{
    const struct provider *provider = NULL;
    if (find_provider(settings, name, &provider) == SINEW_OK)
        provider->list(name, settings, visit, user);
    else
        visit(&(sinew_transport_info){.name = name, .problem = sinew_last_error()}, user);
}

int sinew_list_transports(const sinew_config *config, transport_visitor *visit, void *user)
{
    if (!visit) return fail(SINEW_ERR_ARGUMENT, "visit is NULL");
    struct settings settings;
    struct transport_choices choices;
    int result = settings_load(config, &settings);
    if (result == SINEW_OK) result = catalog_choose(&settings, 1, &choices);
    if (result != SINEW_OK) return result;

    const char *list = settings.transports + (*settings.transports == '^');
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (settings_list_has(list, entries[i].name) == choices.demanded)
            list_one(&settings, entries[i].name, visit, user);
        else
            visit(&(sinew_transport_info){.name = entries[i].name,
                                          .problem = "left out by SINEW_TRANSPORTS"},
                  user);
    for (int i = 0; i < choices.network_count; i++)
        if (strcmp(entry_named(choices.network[i])->name, ANY_OFI) == 0)
            list_one(&settings, choices.network[i], visit, user);
    return SINEW_OK;
}
