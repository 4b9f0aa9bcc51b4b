/* Each fabric's layout in sysfs. */
#include "common/cli.h"
#include "counters/options.h"
#include "counters/sources.h"
#include "util/settings.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

enum { CXI_BITS = 56, INFINIBAND_WORD = 4 };

struct search {
    struct counters *counters;
    const char *device;
    const char *prefix;
    unsigned bits;
    size_t fabric_count; /* of the counters that were found before Ethernet's */
};

typedef void visitor(struct search *search, const char *path, const char *name);

static int is_visible(const struct dirent *entry)
{
    return *entry->d_name != '.';
}

/* Visits the entries of `parent`/`folder` in order, and returns how many there are. */
static int visit_each(struct search *search, const char *parent, const char *folder, visitor *visit)
{
    char *where = format_text("%s/%s", parent, folder);
    struct dirent **entries = NULL;
    int count = scandir(where, &entries, is_visible, versionsort);
    for (int i = 0; i < count; i++) {
        char *path = format_text("%s/%s", where, entries[i]->d_name);
        visit(search, path, entries[i]->d_name);
        free(path);
        free(entries[i]);
    }
    free(entries);
    free(where);
    return count > 0 ? count : 0;
}

static bool is_listed(const char *list, const char *name)
{
    const char *item = NULL;
    size_t length = 0;
    while (settings_next_item(&list, &item, &length)) {
        char pattern[NAME_MAX + 1];
        snprintf(pattern, sizeof pattern, "%.*s", (int)length, item);
        if (fnmatch(pattern, name, 0) == 0) return true;
    }
    return false;
}

/* What is not up would only pull each minimum down to 0. */
static bool is_wanted(const char *device, const char *path, const char *state_file)
{
    if (options.devices) return is_listed(options.devices, device);
    char state[64], *state_path = format_text("%s/%s", path, state_file);
    read_small_file(state_path, state, sizeof state);
    free(state_path);
    return strcmp(device, "lo") != 0 && !strcasestr(state, "down");
}

static bool is_taken_by_a_fabric(const struct search *search, const char *name)
{
    for (size_t i = 0; i < search->fabric_count; i++)
        if (strcmp(search->counters->at[i].name, name) == 0) return true;
    return false;
}

static void add_counter(struct search *search, const char *path, const char *file)
{
    if (settings_list_has("lifespan ALL-in-binary config", file)) return;
    /* EFA has a tx_bytes too, and the two must not be averaged. */
    char *name =
        format_text("%s%s", is_taken_by_a_fabric(search, file) ? "net:" : search->prefix, file);
    bool counts_words = settings_list_has("port_xmit_data port_rcv_data", name);
    counters_add(search->counters, (struct counter){.device = format_text("%s", search->device),
                                                    .name = name,
                                                    .path = format_text("%s", path),
                                                    .bits = search->bits,
                                                    .unit = counts_words ? INFINIBAND_WORD : 1});
}

/* ---- CXI ------------------------------------------------------------------------------------- */

static void add_cassini(struct search *search, const char *path, const char *name, const char *cxi)
{
    if (options.devices && !is_listed(options.devices, name)) return;
    struct search nic = {search->counters, name, .prefix = "", .bits = CXI_BITS};
    if (!visit_each(&nic, path, "device/telemetry", add_counter))
        visit_each(&nic, path, "device/ports/0/counters", add_counter);
    char *retry_handlers = format_text("%s/../run/cxi", options.sysfs);
    nic.prefix = "rh:";
    visit_each(&nic, retry_handlers, cxi, add_counter);
    free(retry_handlers);
}

static void add_cxi(struct search *search, const char *path, const char *name)
{
    add_cassini(search, path, name, name);
}

/* The same NIC, where only its Ethernet side shows. */
static void add_hsn(struct search *search, const char *path, const char *name)
{
    if (strncmp(name, "hsn", strlen("hsn")) != 0) return;
    char *cxi = format_text("cxi%s", name + strlen("hsn"));
    add_cassini(search, path, name, cxi);
    free(cxi);
}

/* ---- InfiniBand, RoCE, EFA and Ethernet ------------------------------------------------------ */

static void add_port(struct search *adapter, const char *path, const char *number)
{
    char *name = strcmp(number, "1") == 0 ? format_text("%s", adapter->device)
                                          : format_text("%s:%s", adapter->device, number);
    struct search port = {adapter->counters, name, .prefix = ""};
    if (is_wanted(name, path, "state")) {
        visit_each(&port, path, "counters", add_counter);
        visit_each(&port, path, "hw_counters", add_counter);
    }
    free(name);
}

static void add_adapter(struct search *search, const char *path, const char *name)
{
    struct search adapter = {search->counters, name, .prefix = ""};
    if (is_wanted(name, path, "state")) visit_each(&adapter, path, "hw_counters", add_counter);
    visit_each(&adapter, path, "ports", add_port);
}

static void add_interface(struct search *search, const char *path, const char *name)
{
    search->device = name;
    if (is_wanted(name, path, "operstate")) visit_each(search, path, "statistics", add_counter);
    search->device = NULL;
}

/* Only now, so that no counter's name depends on which others are wanted. */
static void drop_unwanted(struct counters *counters)
{
    struct counters all = *counters;
    *counters = (struct counters){0};
    for (size_t i = 0; i < all.count; i++) {
        if (is_listed(options.counters, all.at[i].name)) {
            counters_add(counters, all.at[i]);
            continue;
        }
        free(all.at[i].device);
        free(all.at[i].name);
        free(all.at[i].path);
    }
    free(all.at);
}

static void warn_of_unknown_counters(const struct counters *counters)
{
    const char *list = options.counters, *item = NULL;
    size_t length = 0;
    while (list && settings_next_item(&list, &item, &length)) {
        char *pattern = format_text("%.*s", (int)length, item);
        size_t i = 0;
        while (i < counters->count && fnmatch(pattern, counters->at[i].name, 0) != 0) i++;
        if (i == counters->count) warnx("no NIC has the counter \"%s\"", pattern);
        free(pattern);
    }
}

void nics_find_counters(struct counters *counters, bool warns)
{
    struct search search = {counters, .prefix = ""};
    if (!visit_each(&search, options.sysfs, "class/cxi", add_cxi))
        visit_each(&search, options.sysfs, "class/net", add_hsn);
    visit_each(&search, options.sysfs, "class/infiniband", add_adapter);
    search.fabric_count = counters->count;
    visit_each(&search, options.sysfs, "class/net", add_interface);
    if (options.counters) drop_unwanted(counters);
    if (warns) warn_of_unknown_counters(counters);
    if (warns && !counters->count && !options.counters)
        warnx("there are no NIC counters under %s", options.sysfs);
}
