#include "counters/print.h"

#include "counters/layout.h"
#include "counters/options.h"
#include "util/compiler.h"

static const char *const columns[] = {"min",          "min_per_sec", "mean",
                                      "mean_per_sec", "max",         "max_per_sec"};

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* Ends with the figures in the order of `columns`. */
static void print_figures(FILE *file, const json_t *counter, const char *separator, int width)
{
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        const json_t *figure = json_object_get(counter, columns[i]);
        if (json_is_integer(figure))
            fprintf(file, "%s%*" JSON_INTEGER_FORMAT, separator, width, json_integer_value(figure));
        else
            fprintf(file, "%s%*.*f", separator, width, width ? 1 : 3, json_real_value(figure));
    }
}

/* ---- The table ------------------------------------------------------------------------------- */

static bool is_error(const char *name)
{
    static const char *const words[] = {"err",   "drop",      "discard",   "timeout",     "nack",
                                        "retr",  "rnr",       "downed",    "cancel",      "out_of_",
                                        "uncor", "collision", "duplicate", "unresponsive"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(name, words[i])) return true;
    return false;
}

static void print_nic(FILE *file, const char *host, const char *nic, json_t *deltas)
{
    const char *name = NULL;
    json_t *change = NULL;
    bool shows_all = options.level == LEVEL_ALL;
    json_object_foreach (deltas, name, change)
        shows_all |= options.level == LEVEL_ALL_ON_ERROR && is_error(name);
    json_object_foreach (deltas, name, change)
        if (shows_all || is_error(name))
            fprintf(file, "%s %s %s %" JSON_INTEGER_FORMAT "\n", host, nic, name,
                    json_integer_value(change));
}

static void print_table(FILE *file, json_t *summary, json_t *report)
{
    const char *name = NULL;
    json_t *value = NULL, *node = NULL;
    size_t index = 0;
    double hosts = number_at(summary, "hosts");
    fprintf(file, "Network Counter Summary: %s%s%.0f %s, %.3f s\n",
            options.experiment ? options.experiment : "", options.experiment ? ", " : "", hosts,
            hosts == 1 ? "host" : "hosts", number_at(report, "time_interval"));
    fprintf(file, "%-38s %14s %14s %14s %14s %14s %14s\n", "Counter", "Min", "(/s)", "Mean", "(/s)",
            "Max", "(/s)");
    json_object_foreach (json_object_get(report, "counters"), name, value) {
        fprintf(file, "%-38s", name);
        print_figures(file, value, " ", 14);
        fputc('\n', file);
    }
    if (options.level >= LEVEL_ERRORS) fprintf(file, "\nHost NIC Counter Change\n");
    json_array_foreach (json_object_get(summary, "nodes"), index, node)
        json_object_foreach (json_object_get(node, "nics"), name, value)
            print_nic(file, text_at(node, "hostname"), name, json_object_get(value, "deltas"));
}

/* ---- CSV ------------------------------------------------------------------------------------- */

/* The apostrophe keeps a spreadsheet from running the text as a formula. */
static void print_field(FILE *file, const char *text, const char *end)
{
    const char *quote = strpbrk(text, ",;\"\t\r\n") ? "\"" : "";
    fprintf(file, "%s%s", quote, *text && strchr("=+-@\t\r", *text) ? "'" : "");
    for (; *text; text++) {
        if (*text == '"') fputc('"', file);
        fputc(*text, file);
    }
    fprintf(file, "%s%s", quote, end);
}

static void print_csv(FILE *file, json_t *report)
{
    const char *name = NULL;
    json_t *counter = NULL;
    fputs("experiment,counter", file);
    for (size_t i = 0; i < COUNT_OF(columns); i++) fprintf(file, ",%s", columns[i]);
    fputs(",time_interval\n", file);
    json_object_foreach (json_object_get(report, "counters"), name, counter) {
        print_field(file, text_at(report, "experiment"), ",");
        print_field(file, name, "");
        print_figures(file, counter, ",", 0);
        fprintf(file, ",%.6f\n", number_at(report, "time_interval"));
    }
}

/* ---- Time series ----------------------------------------------------------------------------- */

struct series {
    const json_t *node;
    const char *nic, *counter;
    const json_t *times, *changes;
};

static void print_each_series(FILE *file, json_t *summary,
                              void (*print)(FILE *file, const struct series *series))
{
    struct series series;
    json_t *node = NULL, *nic = NULL, *changes = NULL;
    size_t index = 0;
    json_array_foreach (json_object_get(summary, "nodes"), index, node)
        json_object_foreach (json_object_get(node, "nics"), series.nic, nic)
            json_object_foreach (json_object_get(nic, "series"), series.counter, changes) {
                series.node = node;
                series.times = json_object_get(node, "times");
                series.changes = changes;
                print(file, &series);
            }
}

static double number_in(const json_t *array, size_t index)
{
    return json_number_value(json_array_get(array, index));
}

static void print_csv_rows(FILE *file, const struct series *series)
{
    for (size_t i = 0; i < json_array_size(series->times); i++) {
        print_field(file, options.experiment ? options.experiment : "", ",");
        fprintf(file, "%.6f,", number_in(series->times, i));
        print_field(file, text_at(series->node, "hostname"), ",");
        print_field(file, series->nic, ",");
        print_field(file, series->counter, ",");
        fprintf(file, "%" JSON_INTEGER_FORMAT "\n",
                json_integer_value(json_array_get(series->changes, i)));
    }
}

static void print_event(FILE *file, json_t *event)
{
    static const char *separator = "\n";
    fputs(separator, file);
    separator = ",\n";
    json_dumpf(event, file, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_decref(event);
}

/* A trace viewer holds each value until the next, so a rate goes at the start of its interval. */
static void print_events(FILE *file, const struct series *series)
{
    /* Clear of the library's traces, whose processes are ranks. */
    json_int_t process = (1 << 30) + integer_at(series->node, "procid");
    char *name = format_text("%s %s", series->nic, series->counter);
    print_event(file, json_pack("{ss ss sI s{ss}}", "ph", "M", "name", "process_name", "pid",
                                process, "args", "name", text_at(series->node, "hostname")));
    for (size_t i = 0; i < json_array_size(series->times); i++) {
        double time = number_in(series->times, i), length = number_in(series->times, i + 1) - time;
        double change = number_in(series->changes, i + 1) - number_in(series->changes, i);
        print_event(file, json_pack("{ss ss sI sI s{sf}}", "ph", "C", "name", name, "pid", process,
                                    "ts", (json_int_t)(time * 1e6), "args", "per_sec",
                                    length > 0 ? change / length : 0));
    }
    free(name);
}

static void print_in_format(FILE *file, json_t *summary)
{
    json_t *report = layout_summary(summary);
    if (options.format == FORMAT_TABLE) {
        print_table(file, summary, report);
    } else if (options.format == FORMAT_JSON) {
        if (options.has_series) layout_add_series(report, summary);
        json_dumpf(report, file, JSON_INDENT(4) | JSON_REAL_PRECISION(16));
        fputc('\n', file);
    } else if (options.format == FORMAT_CHROME) {
        fputs("[", file);
        print_each_series(file, summary, print_events);
        fputs("\n]\n", file);
    } else if (options.has_series) {
        fputs("experiment,timestamp,hostname,nic_name,counter,change\n", file);
        print_each_series(file, summary, print_csv_rows);
    } else {
        print_csv(file, report);
    }
    json_decref(report);
}

void print_summary(json_t *summary, bool to_output)
{
    if (to_output && options.output) {
        FILE *file = fopen(options.output, "we");
        if (file) print_in_format(file, summary);
        bool failed = file && ferror(file);
        if (file && fclose(file) == 0 && !failed) return;
        warn("cannot write %s, so the summary follows here", options.output);
        to_output = false;
    }
    print_in_format(to_output ? stdout : stderr, summary);
    if (fflush(stdout) != 0 || ferror(stdout)) warnx("cannot write the summary");
}
