#include "counters/summary.h"

#include "counters/options.h"
#include "util/clock.h"

#include <string.h>
#include <unistd.h>

json_t *summary_of_nothing(void)
{
    return must_allocate(
        json_pack("{si sf s{} s[]}", "hosts", 0, "seconds", 0.0, "counters", "nodes"));
}

static void add_number(json_t *object, const json_t *more, const char *key)
{
    json_object_set_new(object, key, json_real(number_at(object, key) + number_at(more, key)));
}

static void merge_counter(json_t *counters, const char *name, json_t *more)
{
    json_t *counter = json_object_get(counters, name);
    if (!counter) {
        json_object_set(counters, name, more);
        return;
    }
    if (integer_at(more, "min") < integer_at(counter, "min"))
        json_object_set(counter, "min", json_object_get(more, "min"));
    if (integer_at(more, "max") > integer_at(counter, "max"))
        json_object_set(counter, "max", json_object_get(more, "max"));
    add_number(counter, more, "sum");
    add_number(counter, more, "nics");
}

static const char *name_at(const json_t *nodes, size_t index)
{
    return json_string_value(json_object_get(json_array_get(nodes, index), "hostname")) ?: "";
}

/* Both are in the order of their names, which unlike that of their arrival repeats. */
static void merge_nodes(json_t *nodes, const json_t *more)
{
    for (size_t from = 0, to = 0; from < json_array_size(more); from++) {
        while (to < json_array_size(nodes) &&
               strverscmp(name_at(nodes, to), name_at(more, from)) <= 0)
            to++;
        json_array_insert(nodes, to++, json_array_get(more, from));
    }
}

void summary_merge(json_t *summary, json_t *more)
{
    const char *name = NULL;
    json_t *counter = NULL;
    json_object_foreach (json_object_get(more, "counters"), name, counter)
        merge_counter(json_object_get(summary, "counters"), name, counter);
    add_number(summary, more, "hosts");
    add_number(summary, more, "seconds");
    merge_nodes(json_object_get(summary, "nodes"), json_object_get(more, "nodes"));
    json_decref(more);
}

static json_int_t clipped(uint64_t change)
{
    return change < INT64_MAX ? (json_int_t)change : INT64_MAX;
}

static void add_detail(json_t *nics, const struct sampler *sampler, size_t index, const char *name)
{
    const struct counter *counter = &sampler->counters.at[index];
    json_t *device = json_text(counter->device);
    if (!json_object_get(nics, json_string_value(device)))
        json_object_set_new(nics, json_string_value(device),
                            json_pack("{s{} s{}}", "deltas", "series"));
    json_t *nic = json_object_get(nics, json_string_value(device));
    json_decref(device);
    if (!counter->change) return;

    json_t *series = json_array();
    for (size_t i = 0; i < sampler->sample_count; i++)
        json_array_append_new(
            series, json_integer(clipped(sampler->changes[i * sampler->counters.count + index])));
    json_object_set_new(json_object_get(nic, "series"), name, series);
    json_object_set_new(json_object_get(nic, "deltas"), name,
                        json_integer(clipped(counter->change)));
}

static json_t *node_of(const struct sampler *sampler, long index, double seconds)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    json_t *times = json_array();
    for (size_t i = 0; i < sampler->sample_count; i++)
        json_array_append_new(times, json_real(sampler->times[i]));
    return must_allocate(json_pack("{so sI sf so s{}}", "hostname", json_text(host), "procid",
                                   (json_int_t)index, "seconds", seconds, "times", times, "nics"));
}

static void warn_of_resets(const struct counters *counters, const json_t *node)
{
    const struct counter *example = NULL;
    size_t resets = 0;
    for (size_t i = 0; i < counters->count; i++)
        if (counters->at[i].resets) example = &counters->at[i], resets++;
    if (example)
        warnx("on %s, %zu counters fell, such as %s of %s; each counts as reset to 0",
              json_string_value(json_object_get(node, "hostname")), resets, example->name,
              example->device);
}

json_t *summary_of_host(const struct sampler *sampler, long index)
{
    double seconds = (double)(sampler->ended - sampler->started) / SECOND;
    json_t *summary = summary_of_nothing(), *node = node_of(sampler, index, seconds);
    json_object_set_new(summary, "hosts", json_integer(1));
    json_object_set_new(summary, "seconds", json_real(seconds));
    for (size_t i = 0; i < sampler->counters.count; i++) {
        const struct counter *counter = &sampler->counters.at[i];
        if (counter->readings < 2) {
            note("%s of %s could not be read twice, and is left out", counter->name,
                 counter->device);
            continue;
        }
        json_int_t change = clipped(counter->change);
        json_t *name = json_text(counter->name);
        json_t *one = json_pack("{sI sI sf si}", "min", change, "max", change, "sum",
                                (double)change, "nics", 1);
        merge_counter(json_object_get(summary, "counters"), json_string_value(name), one);
        add_detail(json_object_get(node, "nics"), sampler, i, json_string_value(name));
        json_decref(one);
        json_decref(name);
    }
    warn_of_resets(&sampler->counters, node);
    if (options.has_series || options.level >= LEVEL_ERRORS)
        json_array_append(json_object_get(summary, "nodes"), node);
    json_decref(node);
    return summary;
}
