/* What the user asked for, by option or through gather_cxi_counters' variables. */
#pragma once

#include <stdbool.h>

enum format { FORMAT_TABLE, FORMAT_JSON, FORMAT_CSV, FORMAT_CHROME };

enum level {
    LEVEL_QUIET,
    LEVEL_DEFAULT,
    LEVEL_SUMMARY,
    LEVEL_ERRORS,       /* and each NIC's errors */
    LEVEL_ALL_ON_ERROR, /* and all that changed on each NIC that had errors */
    LEVEL_ALL,          /* and all that changed on each NIC */
};

extern struct options {
    char **command;
    const char *experiment; /* this and the next five may be NULL */
    const char *counters;
    const char *devices;
    const char *output;
    const char *pin;
    const char *meeting_folder;
    const char *sysfs;
    enum format format;
    long level;
    long interval_ms;
    long wait_seconds;
    bool has_series;
    bool has_os_metrics;
    bool logs;
} options;

void options_read(int argc, char **argv);

#define note(...) (options.logs ? warnx(__VA_ARGS__) : (void)0)
