#include "counters/layout.h"

#include "counters/options.h"

static json_t *figures_of(const json_t *counter, double seconds)
{
    double mean = number_at(counter, "sum") / number_at(counter, "nics");
    return json_pack("{sI sI sf sf sf sf}", "min", integer_at(counter, "min"), "max",
                     integer_at(counter, "max"), "mean", mean, "min_per_sec",
                     number_at(counter, "min") / seconds, "max_per_sec",
                     number_at(counter, "max") / seconds, "mean_per_sec", mean / seconds);
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

json_t *layout_summary(json_t *summary)
{
    json_t *all = json_object_get(summary, "counters"), *changed = json_object(), *counter = NULL;
    const char *name = NULL, **names = allocate(json_object_size(all), sizeof *names);
    size_t count = 0;
    json_object_foreach (all, name, counter)
        if (integer_at(counter, "max")) names[count++] = name;
    qsort(names, count, sizeof *names, by_name);

    double seconds = number_at(summary, "seconds") / number_at(summary, "hosts");
    for (size_t i = 0; i < count; i++)
        json_object_set_new(changed, names[i], figures_of(json_object_get(all, names[i]), seconds));
    free(names);
    json_t *report =
        must_allocate(json_pack("{so sf}", "counters", changed, "time_interval", seconds));
    if (options.experiment)
        json_object_set_new(report, "experiment", json_text(options.experiment));
    return report;
}

/* A sample has a value for each of `names`. */
static json_t *samples_of(const json_t *times, const json_t *series, const json_t *names)
{
    json_t *samples = json_array(), *time = NULL, *name = NULL, *zero = json_integer(0);
    size_t sample = 0, index = 0;
    json_array_foreach (times, sample, time) {
        json_t *values = json_array();
        json_array_foreach (names, index, name) {
            json_t *value =
                json_array_get(json_object_get(series, json_string_value(name)), sample);
            json_array_append(values, value ? value : zero);
        }
        json_array_append_new(samples, json_pack("{sO so}", "timestamp", time, "counters", values));
    }
    json_decref(zero);
    return samples;
}

static json_t *node_of(json_t *node, const json_t *names)
{
    json_t *nics = json_array(), *nic = NULL;
    const char *name = NULL;
    json_object_foreach (json_object_get(node, "nics"), name, nic)
        json_array_append_new(nics, json_pack("{ss sO so}", "name", name, "deltas",
                                              json_object_get(nic, "deltas"), "samples",
                                              samples_of(json_object_get(node, "times"),
                                                         json_object_get(nic, "series"), names)));
    return json_pack("{sO sI sf so}", "hostname", json_object_get(node, "hostname"), "procid",
                     integer_at(node, "procid"), "execution_time_seconds",
                     number_at(node, "seconds"), "nics", nics);
}

static json_t *command_line(void)
{
    char *line = NULL;
    size_t length = 0;
    FILE *stream = must_allocate(open_memstream(&line, &length));
    for (char **word = options.command; *word; word++)
        fprintf(stream, "%s%s", *word, word[1] ? " " : "");
    fclose(stream);
    json_t *text = json_text(line);
    free(line);
    return text;
}

void layout_add_series(json_t *report, json_t *summary)
{
    json_t *names = json_array(), *nodes = json_array(), *value = NULL;
    const char *name = NULL;
    size_t index = 0;
    json_object_foreach (json_object_get(report, "counters"), name, value)
        json_array_append_new(names, json_string(name));
    json_array_foreach (json_object_get(summary, "nodes"), index, value)
        json_array_append_new(nodes, node_of(value, names));
    json_t *more = json_pack(
        "{ss s{so sf sI so sI} so so}", "version", "2.0", "metadata", "command", command_line(),
        "total_time_seconds", number_at(report, "time_interval"), "sample_interval_ms",
        (json_int_t)options.interval_ms, "counter_names", names, "node_count",
        (json_int_t)json_array_size(nodes), "nodes", nodes, "aggregate", json_copy(report));
    json_object_update(report, more);
    json_decref(more);
}
